"""An acknowledged update is kept on disk, whatever happens to the server or to the zone's file."""

import asyncio
import errno
import itertools
import os
import random
import re
import resource
import threading

import dns.exception
import dns.query
import dns.zone
import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.editing import SAVINGS, refusal_of, until_answered, warnings_of
from tests.support.server import eventually
from tests.support.updates import FILE, RECORDS, corefile, message, send, serial, values
from tests.support.zones import write_whole, zone_text

pytestmark = pytest.mark.replay("either")
BARE = corefile(others="")
VERSION_1 = (
    "corepy-journal 1 z.test.\n"
    'a1d08ecb {"serial":7,"file":"1d1098588f0e2079",'
    '"changes":[]}\n'
    'da0669ca {"serial":8,"file":"1d1098588f0e2079",'
    '"changes":[{"name":"new.z.test.","type":"A","ttl":60,"added":["CgEAAQ=="]}]}\n'
    '46c184cf {"serial":9,"file":"1d1098588f0e2079",'
    '"changes":[{"name":"www.z.test.","type":"A","deleted":["CgAAAQ=="]}]}\n'
)


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COREPY_UPDATE_STORE", "disk")  # a Harness would take memory
    (path := tmp_path / "db").write_text(zone_text(more=RECORDS))
    return path


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "corepy-updates/z.test.journal"


def contents(server):
    return sorted(map(str, server.plugin("update").contents("z.test.")))


@pytest.mark.parametrize("others", [FILE, "", "auto {\ndirectory . ^(db)$ z.test\n}"])
async def test_a_reload_and_a_restart_change_nothing(others, db):
    text = db.read_text()
    async with Harness(corefile(others=others)) as server:
        await send(server, "add new 60 A 10.1.0.1", "delete www A 10.0.0.1", "delete alias")
        await send(server, "add @ 9 SOA a b 2000000000 1 2 3 4", "add www 5 TXT hello")
        before = contents(server)
        assert await server.reload()
        assert contents(server) == before
    for _ in range(2):
        async with Harness(corefile(others=others)) as server:
            assert contents(server) == before
            assert (await values(server, "new"), await serial(server)) == (["10.1.0.1"], 2000000000)
    assert db.read_text() == text


@pytest.mark.parametrize(
    "saving", [str.encode, *(SAVINGS[x] for x in SAVINGS.keys() - {"utf-16", "tabs"})]
)
async def test_a_journal_of_version_1_opens(journal, saving):
    journal.parent.mkdir()
    journal.write_bytes(saving(VERSION_1))
    async with Harness(corefile()) as server:
        assert await values(server, "new") == ["10.1.0.1"]
        assert await values(server, "www") == ["10.0.0.2"]
        assert await serial(server) == 9


async def test_a_journal_that_is_cut_at_any_byte_has_the_updates_before_the_cut(journal):
    async with Harness(corefile()) as server:
        states = [(0, contents(server))]
        for lines in (["add a 1 A 10.1.0.1", "delete www"], ["delete a", "add b 1 TXT é"]):
            assert await send(server, *lines) == "NOERROR"
            states.append((journal.stat().st_size - 1, contents(server)))
    whole = journal.read_bytes()
    for size in range(len(whole) + 1):
        journal.write_bytes(whole[:size])
        async with Harness(corefile()) as server:
            assert contents(server) == max(s for s in states if s[0] <= size)[1], size
            if size % 25:
                continue
            assert await send(server, "add later 1 A 10.1.0.9") == "NOERROR"
            after = contents(server)
        async with Harness(corefile()) as server:
            assert contents(server) == after


async def test_zeros_from_a_power_cut_are_an_unfinished_line(journal):
    async with Harness(BARE) as server:
        await send(server, "add a 1 A 10.1.0.1")
    journal.write_bytes(journal.read_bytes() + b"\0" * 30 + b'"changes":[]}\n')
    assert "z.test.journal:4: the last line was not written" in warnings_of(named_folder())[0]
    async with Harness(BARE) as server:
        assert await values(server, "a") == ["10.1.0.1"]


def named_folder(folder="corepy-updates"):
    return corefile(f"store disk {folder}")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("new.z", "now.z", "journal:3: the line is damaged: its checksum is wrong; restore"),
        ("www.z", "wwx.z", "journal:4: the line is damaged"),
        ("journal 1", "journal 2", "journal:1: this corepy reads only journals of version 1"),
        ("1 z.test.", "1 y.test.", "journal:1: this is not a journal of z.test."),
    ],
)
async def test_a_damaged_journal_is_refused_and_left_as_it_is(journal, old, new, words):
    journal.parent.mkdir()
    journal.write_text(text := VERSION_1.replace(old, new))
    assert words in refusal_of(named_folder())
    with pytest.raises(ConfigError, match=words):
        await Harness(corefile()).__aenter__()
    assert journal.read_text() == text


def test_no_kill_loses_an_acknowledged_update(serve, monkeypatch):
    """Large records make the journal be written anew often, so that kills meet that too."""
    monkeypatch.delenv("COREPY_UPDATE_STORE")
    text = corefile("unsigned", "transfer {\nto *\n}", tsig="")
    chance, numbers, acknowledged, last_serial = random.Random(1), itertools.count(), set(), 0
    padding = " ".join(["x" * 250] * 100)

    def keep_updating(port):
        for number in numbers:
            lines = f"add a{number} 1 A 10.1.0.1", f"add b{number} 1 A 10.1.0.1"
            update = message(*lines, f'replace pad 1 TXT "{number}" {padding}', key=None)
            try:
                if dns.query.tcp(update, "127.0.0.1", 30, port).rcode() == 0:
                    acknowledged.add(str(number))
            except (OSError, EOFError, dns.exception.DNSException):
                return

    for _ in range(5):
        server = serve(text)
        zone = dns.zone.from_xfr(dns.query.xfr("127.0.0.1", "z.test.", port=server.port))
        a, b = ({str(n)[1:] for n in zone if str(n)[0] == letter} for letter in "ab")
        assert acknowledged <= a == b
        assert zone.get_soa().serial >= last_serial
        senders = [threading.Thread(target=keep_updating, args=[server.port]) for _ in range(3)]
        for sender in senders:
            sender.start()
        enough = len(acknowledged) + chance.randrange(5, 30)
        eventually(lambda: len(acknowledged) >= enough, 60)  # noqa: B023
        last_serial = server.ask("z.test", "SOA").answer[0][0].serial
        server.process.kill()
        server.process.wait()
        for sender in senders:
            sender.join()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gives_servfail_and_changes_nothing(serve, journal):
    def sent(line):
        return dns.query.tcp(message(line), "127.0.0.1", 30, server.port).rcode().name

    server = serve(corefile())
    assert sent("add a 1 TXT " + " ".join(["x" * 250] * 40)) == "NOERROR"
    soa, limits = server.values("z.test", "SOA"), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 20, -20:  # An append fails half way, and then the writing of a new file does.
        limit = journal.stat().st_size + room * (10 if room < 0 else 1)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, limits[1]))
        assert sent("add b 1 A 10.1.0.2") == "SERVFAIL"
        assert (server.rcode("b.z.test"), server.values("z.test", "SOA")) == ("NXDOMAIN", soa)
    server.wait_for_log("z.test.journal: File too large", 2)
    assert list(journal.parent.iterdir()) == [journal]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert sent("add c 1 A 10.1.0.3") == "NOERROR"
    server.process.kill()
    server.process.wait()
    server = serve(corefile())
    assert [server.rcode(f"{name}.z.test") for name in "abc"] == ["NOERROR", "NXDOMAIN", "NOERROR"]


async def test_an_update_whose_fsync_failed_does_not_come_back(monkeypatch):
    def failing(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    async with Harness(BARE) as server:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing)
            assert await send(server, "add a 1 A 10.1.0.1") == "SERVFAIL"
    async with Harness(BARE) as server:
        assert await values(server, "a") == []


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_queries_go_on_while_an_update_waits_for_the_disk(monkeypatch, is_cancelled):
    waiting, done = threading.Event(), threading.Event()
    async with Harness(BARE) as server:
        monkeypatch.setattr(os, "fsync", lambda _: waiting.set() or done.wait(20))
        if is_cancelled:
            monkeypatch.setattr("corepy.server.pipeline.DEADLINE", 0)
            monkeypatch.setattr("corepy_plugins.update.STORE_SECONDS", 0)
        sending = asyncio.create_task(send(server, "add a 1 A 10.1.0.1"))
        assert await asyncio.to_thread(waiting.wait, 20)
        if is_cancelled:
            assert await sending == "SERVFAIL"
            monkeypatch.setattr("corepy.server.pipeline.DEADLINE", 5)
        assert (await values(server, "a"), sending.done()) == ([], is_cancelled)
        done.set()
        await sending
        await until_answered(server, "a.z.test", ["10.1.0.1"])  # as it is on the disk


async def test_one_client_cannot_fill_the_queue_of_updates(monkeypatch):
    done, line = threading.Event(), "add a 1 TXT " + " ".join(["x" * 250] * 20)
    monkeypatch.setattr("corepy_plugins.update.MAX_WAITING", 45_000)
    async with Harness(BARE) as server:
        monkeypatch.setattr(os, "fsync", lambda _: done.wait(20))
        flood = [asyncio.create_task(send(server, line)) for _ in range(10)]
        assert await flood[-1] == "SERVFAIL"
        other = asyncio.create_task(send(server, line, client="10.0.0.2"))
        await asyncio.wait([other], timeout=0.1)
        done.set()
        assert await other == "NOERROR"
        assert (await asyncio.gather(*flood)).count("NOERROR") == 4
        assert await send(server, line) == "NOERROR"


async def test_a_harness_leaves_no_journal(monkeypatch, journal):
    monkeypatch.delenv("COREPY_UPDATE_STORE")
    async with Harness(BARE) as server:
        assert await send(server, "add a 1 A 10.1.0.1") == "NOERROR"
    assert not journal.parent.exists()


async def test_the_journal_is_bounded(journal, monkeypatch):
    monkeypatch.setattr("corepy_plugins.update.on_disk.SLACK", 500)
    async with Harness(BARE) as server:
        for number in range(60):
            await send(server, f"delete a{number - 1}", f"add a{number} 1 A 10.1.0.1")
            assert journal.stat().st_size < 1200
        await send(server, *(f"add b{number} 1 A 10.1.0.1" for number in range(450)))
        await send(server, "delete b7")
        await send(server, "delete b8")
        before = contents(server)
    async with Harness(BARE) as server:
        assert contents(server) == before


async def test_a_journal_that_was_deleted_is_written_again(journal):
    async with Harness(BARE) as server:
        await send(server, "add a 1 A 10.1.0.1")
        journal.unlink()
        journal.parent.rmdir()
        assert await send(server, "add b 1 A 10.1.0.1") == "NOERROR"
    async with Harness(BARE) as server:
        assert await values(server, "a") == await values(server, "b") == ["10.1.0.1"]


@pytest.mark.parametrize("is_running", [True, False])
async def test_updates_and_an_edit_of_the_file_both_count(db, is_running, caplog):
    edited = "www A 10.0.0.1\nwww A 10.0.0.9\nwww TXT edited\nalias CNAME a.empty\nnew CNAME ns"
    async with Harness(corefile()) as server:
        await send(server, "add new 60 A 10.1.0.1", "delete www A", "add www 300 TXT token")
        await send(server, "add alias 60 CNAME ns")
        if is_running:
            write_whole(db, zone_text(8, edited))
            await until_answered(server, "www.z.test", ["10.0.0.9"])
            assert await serial(server) == 10
    write_whole(db, zone_text(8, edited))
    async with Harness(corefile()) as server:
        assert await values(server, "www") == ["10.0.0.9"]
        assert await values(server, "www", "TXT") == ['"edited"', '"token"']
        assert await values(server, "new") == ["10.1.0.1"]
        assert await values(server, "alias", "CNAME") == ["ns.z.test."]
        assert "which win: new.z.test. CNAME, alias.z.test. CNAME" in caplog.text or (
            "which win: alias.z.test. CNAME, new.z.test. CNAME" in caplog.text
        )
        assert await serial(server) == 10
        await send(server, "delete new", "delete alias", "add www 300 A 10.0.0.1")
        assert (await server.ask("new.z.test")).rcode == "NXDOMAIN"
        assert (await server.ask("alias.z.test")).rcode == "NXDOMAIN"
        assert await values(server, "www") == ["10.0.0.1", "10.0.0.9"]


async def test_the_serial_rises_with_every_edit_and_never_goes_back(db):
    seen = []
    for number, in_file in enumerate([7, 100, 100, 5, 104, 2**32 - 1]):
        write_whole(db, zone_text(in_file, f"x A 10.0.0.{number}"))
        async with Harness(corefile()) as server:
            seen.append(await serial(server))
    async with Harness(BARE) as server:
        assert await serial(server) > 105
    assert seen == [7, 100, 101, 102, 104, 105]


async def test_an_edit_gets_its_serial_without_a_query(db, journal):
    async with Harness(corefile()), asyncio.timeout(20):
        write_whole(db, zone_text(50))
        while '"serial":50' not in journal.read_text():
            await asyncio.sleep(0.01)


async def test_an_edit_is_served_while_its_serial_cannot_be_stored(db, monkeypatch):
    def failing(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("corepy_plugins.update.zone.RETRY_SECONDS", 0.01)
    async with Harness(corefile()) as server, asyncio.timeout(20):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing)
            write_whole(db, zone_text(50, "x A 10.0.0.5"))
            await until_answered(server, "x.z.test", ["10.0.0.5"])
            assert await serial(server) == 7
        while await serial(server) != 50:
            await asyncio.sleep(0.01)


async def test_a_signed_file_keeps_its_serial(db):
    for in_file in 7, 5:
        db.write_text(zone_text(in_file, "@ RRSIG SOA 13 2 300 20300101000000 1 1 z.test. AAAA"))
        async with Harness(corefile()) as server:
            assert await serial(server) == in_file


async def test_where_the_journal_is(tmp_path):
    (tmp_path / "etc/zones").mkdir(parents=True)
    view = "view office {\nexpr true\n}"
    for options, others in ("", ""), ("", "root zones"), ("store disk a/b", ""), ("", view):
        async with Harness(corefile(options, others), folder="etc"):
            pass
    async with Harness("0/25.2.0.192.in-addr.arpa {\nupdate {\nunsigned\n}\n}"):
        pass
    found = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.journal"))
    assert [re.sub("[0-9a-f]{10}", "HASH", name) for name in found] == [
        "corepy-updates/0-25-2-0-192-in-addr-arpa-HASH.journal",
        "etc/a/b/z.test.journal",
        "etc/corepy-updates/z-test-office-HASH.journal",
        "etc/corepy-updates/z.test.journal",
        "etc/zones/corepy-updates/z.test.journal",
    ]


async def test_memory_must_be_asked_for(tmp_path):
    (tmp_path / "corepy-updates").write_text("in the way")
    (tmp_path / "Corefile").write_text(corefile())
    for words in refusal_of(corefile()), refusal_of(named_folder("db/below/it")):
        assert "cannot keep updates in" in words and "or store memory" in words
    with pytest.raises(ConfigError, match=r"cannot keep updates in .* or store memory"):
        await Harness(corefile()).__aenter__()
    assert load_configuration("stdin", corefile(), checking=True).warnings == []
    for kept in ["10.1.0.1"], []:
        async with Harness(corefile("store memory")) as server:
            assert not kept or await send(server, "add a 1 A 10.1.0.1") == "NOERROR"
            assert await server.reload()
            assert await values(server, "a") == kept
    assert "did you mean 'memory'" in refusal_of(corefile("store memry"))


async def test_two_servers_do_not_write_one_journal():
    async with Harness(BARE) as server:
        await send(server, "add a 1 A 10.1.0.1")
        with pytest.raises(ConfigError, match="another server is using it"):
            await Harness(BARE).__aenter__()


async def test_a_reload_does_not_leave_changes_behind(caplog):
    async with Harness(corefile()) as server:
        assert await server.reload(named_folder("one"))
        await send(server, "add a 1 A 10.1.0.1")
        assert not await server.reload(named_folder("two"))
        assert "one/z.test.journal, not in" in caplog.text
        assert await server.reload(f"z.test {{\nbind 127.0.0.1\n{FILE}\n}}")
        assert await server.reload(named_folder("one"))
        assert await values(server, "a") == ["10.1.0.1"]
