import pytest

from corepy.testing import Harness
from tests.support.compare import assert_same_replies
from tests.support.descriptors import no_descriptors
from tests.support.editing import refusal_of, until_answered, until_logged, warnings_of
from tests.support.needs import needs
from tests.support.zones import write_whole, zone_text


@pytest.fixture(autouse=True)
def zones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "zones").mkdir()
    return folder


def corefile(directory="zones", others=""):
    return f"test {{\nbind 127.0.0.1\nauto {{\ndirectory {directory}\nreload 10ms\n}}\n{others}\n}}"


def www(number):
    return zone_text(number, f"www A 10.0.0.{number}")


@needs("coredns")
def test_replies_as_coredns_does(serve, tmp_path, zones):
    (zones / "deep").mkdir()
    for number, name in enumerate(["a.test.zone", "deep/sub.a.test.zone", "b.test.zone.bak"], 1):
        (zones / name).write_text(www(number))
    names = ("a.test", "www.a.test", "none.a.test", "sub.a.test", "www.sub.a.test")
    questions = [f"{name} {kind}" for name in names for kind in ("A", "SOA", "NS")]
    text = corefile(r"zones ^(.*)\.zone$ {1}", "erratic {\ndrop 0\n}")
    assert_same_replies(serve, tmp_path, text, [*questions, "www.b.test A"])


async def test_zones_come_change_and_go_through_the_cache(zones):
    others = "cache 3600\nforward . 127.0.0.1:1 {\nexcept test\n}\nerratic {\ndrop 0\n}"
    async with Harness(corefile(others=others)) as server:
        for _ in range(4):
            assert (await server.ask("www.a.test")).values == ["192.0.2.53"]
        for number in (1, 2):
            write_whole(zones / "db.A.test", www(number))
            await until_answered(server, "www.a.test", [f"10.0.0.{number}"])
        assert len(list(server.plugin("auto").transfer("a.test."))) == 4
        (zones / "db.A.test").unlink()
        await until_answered(server, "www.a.test", ["192.0.2.53"])


async def test_a_broken_file_costs_only_its_own_zone(zones, caplog):
    (zones / "db.a.test").write_text(www(1))
    (zones / "db.b.test").write_text(www(1) + "oops A nowhere\n")
    (zones / "db..").write_text("")
    async with Harness(corefile()) as server:
        assert (await server.ask("www.b.test")).rcode == "REFUSED"
        write_whole(zones / "db.a.test", "half a")
        await until_logged(caplog, "the last good zone is still served")
        assert (await server.ask("www.a.test")).values == ["10.0.0.1"]
        write_whole(zones / "db.b.test", www(2))
        await until_answered(server, "www.b.test", ["10.0.0.2"])
    assert caplog.text.count("b.test. is not loaded: zones/db.b.test:6: ") == 1


async def test_zones_stay_while_the_folder_cannot_be_listed(zones, caplog):
    (zones / "db.a.test").write_text(www(1))
    async with Harness(corefile()) as server:
        (zones / "db.b.test").write_text(www(2))
        with no_descriptors():
            await until_logged(caplog, "Too many open files; its zones stay")
            assert (await server.ask("www.a.test")).values == ["10.0.0.1"]
        await until_answered(server, "www.b.test", ["10.0.0.2"])


async def test_a_configmap_volume(zones, caplog):
    def publish(number):
        (zones / f"..{number}/more").mkdir(parents=True)
        for name in ("db.a.test", "more/db.b.test"):
            (zones / f"..{number}" / name).write_text(www(number))
        (zones / "..next").symlink_to(f"..{number}")
        (zones / "..next").replace(zones / "..data")

    publish(1)
    for name in ("db.a.test", "more"):
        (zones / name).symlink_to(f"..data/{name}")
    (zones / "circle").symlink_to(".")
    async with Harness(corefile()) as server:
        assert (await server.ask("www.b.test")).values == ["10.0.0.1"]
        publish(2)
        for zone in "ab":
            await until_answered(server, f"www.{zone}.test", ["10.0.0.2"])
    assert "ignored" not in caplog.text


async def test_a_folder_is_waited_for_and_other_zones_are_not_served(zones):
    async with Harness(". {\nauto a.test {\ndirectory zones/later\nreload 10ms\n}\n}") as server:
        (zones / "draft").mkdir()
        for zone in "ab":
            (zones / f"draft/db.{zone}.test").write_text(www(1))
        (zones / "draft").rename(zones / "later")
        await until_answered(server, "www.a.test", ["10.0.0.1"])
        assert (await server.ask("www.b.test")).rcode == "REFUSED"


def test_check(zones):
    assert "cannot list absent" in warnings_of(corefile("absent"))[0]
    (zones / "db.a.test").write_text("www A 10.0.0.1")
    assert "no SOA record" in warnings_of(corefile())[0]
    assert "has no group" in refusal_of(corefile("zones db {1}"))
    assert "no group for {2}" in refusal_of(corefile("zones db(.*) {2}"))
    assert "template is missing" in refusal_of(corefile("zones db(.*)"))
