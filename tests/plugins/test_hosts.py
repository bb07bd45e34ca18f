import asyncio
from ipaddress import ip_address

import pytest

from corepy import Plugin, collect_metrics, load_configuration
from corepy.testing import Harness
from tests.support.compare import assert_same_replies
from tests.support.descriptors import no_descriptors
from tests.support.editing import SAVINGS, refusal_of, until_answered, until_logged, warnings_of
from tests.support.needs import needs

HOSTS = """\
10.0.0.1 Web.test www.test. # a comment
10.0.0.2 web.test
fd00::1%eth0 web.test six.test
::ffff:10.0.0.3 mapped.test
10.0.0.4 outside.example
"""
BEHIND = ['"behind"']


class Behind(Plugin):
    name = "behind"
    after = "hosts"
    replayable = True

    async def serve(self, request, next):
        return request.reply(f'{request.name} 30 IN TXT "behind"')


@pytest.fixture(autouse=True)
def hosts_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "hosts").write_text(HOSTS)
    return path


def running(*lines, zones="", front=""):
    options = "\n".join(lines)
    return Harness(f". {{\n{front}\nhosts hosts {zones} {{\n{options}\n}}\nbehind\n}}", Behind)


@needs("coredns")
@pytest.mark.parametrize("option", ["ttl 60", "no_reverse", "fallthrough six.test"])
def test_replies_as_coredns_does(serve, tmp_path, option):
    corefile = f". {{\nbind 127.0.0.1\nhosts hosts test {{\n10.0.0.9 web.test\n{option}\n}}\n}}"
    names = ("web.test", "WWW.test", "six.test", "mapped.test", "outside.example", "none.test")
    addresses = ("10.0.0.1", "10.0.0.3", "10.0.0.4", "10.0.0.9", "fd00::1")
    questions = [f"{name} {kind}" for name in names for kind in ("A", "AAAA", "MX", "PTR")]
    questions += [f"{ip_address(address).reverse_pointer} PTR" for address in addresses]
    assert_same_replies(serve, tmp_path, corefile, questions)


async def test_a_bare_star_is_no_wildcard():
    async with Harness(". {\nhosts hosts {\n10.1.0.1 *\n}\n}") as server:
        assert (await server.ask("printer")).rcode == "SERVFAIL"


async def test_a_wildcard_matches_one_label_and_has_no_reverse():
    async with running("10.1.0.1 *.apps.test", "10.1.0.2 own.apps.test", "fallthrough") as server:
        assert (await server.ask("x.apps.test")).answer == ["x.apps.test. 3600 IN A 10.1.0.1"]
        assert (await server.ask("own.apps.test")).values == ["10.1.0.2"]
        assert (await server.ask("x.apps.test", "AAAA")).values == []
        assert (await server.ask("apps.test")).values == BEHIND
        assert (await server.ask("y.x.apps.test")).values == BEHIND
        assert (await server.ask("1.0.1.10.in-addr.arpa", "PTR")).values == BEHIND


async def test_fallthrough_keeps_to_its_zones():
    async with running("fallthrough open.test", zones="test") as server:
        assert (await server.ask("x.open.test")).values == BEHIND
        assert (await server.ask("x.test")).rcode == "SERVFAIL"
        assert (await server.ask("outside.example")).values == BEHIND


async def test_fallthrough_unsupported_passes_on_other_types_only():
    async with running("fallthrough www.test", "fallthrough_unsupported") as server:
        assert (await server.ask("www.test", "HTTPS")).values == BEHIND
        assert (await server.ask("www.test", "AAAA")).values == []
        assert (await server.ask("web.test", "HTTPS")).values == []


async def test_several_in_one_block():
    first = "hosts hosts {\nttl 60\nfallthrough\n}"
    async with running("10.2.0.1 added.test", "fd00::2 www.test", "fallthrough", front=first) as s:
        assert (await s.ask("www.test")).answer == ["www.test. 60 IN A 10.0.0.1"]
        assert (await s.ask("www.test", "AAAA")).values == ["fd00::2"]
        assert (await s.ask("added.test")).answer == ["added.test. 3600 IN A 10.2.0.1"]
        assert (await s.ask("other.test")).values == BEHIND


async def test_an_edit_voids_cached_and_replayed_answers(hosts_file):
    async with running("reload 10ms", "fallthrough", front="cache 3600") as server:
        for _ in range(4):
            assert (await server.ask("www.test")).values == ["10.0.0.1"]
            assert (await server.ask("new.test")).values == BEHIND
            assert (await server.ask("7.0.0.10.in-addr.arpa", "PTR")).values == BEHIND
        hosts_file.write_text("10.0.0.7 new.test\n")
        await until_answered(server, "new.test", ["10.0.0.7"])
        assert (await server.ask("www.test")).values == BEHIND
        assert (await server.ask("7.0.0.10.in-addr.arpa", "PTR")).values == ["new.test."]


@pytest.mark.parametrize(
    ("damaged", "entry"),
    [
        (b"10.0.0.8 www.test\n10.0.", "hosts:2: '10.0.' is not an IP address"),
        (b"10.0.0.8 www.test\n10.0.0.9", "hosts:2: no name follows"),
        (b"10.0.0.8 www.test\n\0\0\0", "hosts:2: this is not text"),
        (None, "cannot read hosts"),
    ],
)
async def test_a_damaged_file_keeps_the_last_good_entries(hosts_file, caplog, damaged, entry):
    async with running("reload 10ms") as server:
        hosts_file.write_bytes(damaged) if damaged else hosts_file.unlink()
        await until_logged(caplog, entry)
        assert (await server.ask("www.test")).values == ["10.0.0.1"]
        hosts_file.write_text("10.0.0.8 www.test\n")
        await until_answered(server, "www.test", ["10.0.0.8"])


async def test_bad_lines_in_a_whole_file_are_skipped(hosts_file, caplog):
    hosts_file.write_text("10.0.0.1 a.test\nold junk\n")
    async with running("reload 10ms") as server:
        assert "hosts:2: 'old' is not an IP address, so the line is skipped" in caplog.text
        hosts_file.write_text("new junk\n10.0.0.2 a.test\nold junk\n")
        await until_answered(server, "a.test", ["10.0.0.2"])


async def test_a_file_that_comes_later_is_read(hosts_file):
    hosts_file.unlink()
    async with running("10.0.0.5 inline.test", "reload 10ms") as server:
        assert (await server.ask("inline.test")).values == ["10.0.0.5"]
        hosts_file.write_text(HOSTS)
        await until_answered(server, "www.test", ["10.0.0.1"])


@pytest.mark.parametrize("saving", SAVINGS)
async def test_a_file_as_people_save_it(hosts_file, saving):
    hosts_file.write_bytes(SAVINGS[saving](HOSTS))
    async with running() as server:
        assert (await server.ask("web.test")).values == ["10.0.0.1", "10.0.0.2"]
        assert (await server.ask("outside.example")).values == ["10.0.0.4"]


@pytest.mark.replay("either")
async def test_queries_are_answered_while_a_blocklist_loads(hosts_file):
    async with running("reload 0") as server:
        hosts_file.write_text("".join(f"0.0.0.0 ad{n}.test\n" for n in range(100_000)))
        reloading, answered = asyncio.create_task(server.reload()), 0
        while (await server.ask(f"ad{answered}.test")).rcode == "SERVFAIL":
            answered += 1
        assert await reloading
        assert answered > 3
        assert "tc" in (await server.ask("0.0.0.0.in-addr.arpa", "PTR", tcp=True)).flags


async def test_metrics(hosts_file):
    async with running("10.0.0.5 *.inline.test"):
        metrics = {metric.name: metric for metric in collect_metrics()}
    assert metrics["coredns_hosts_entries"].labels("hosts").value == 7 * 2 + 1
    reloaded = metrics["coredns_hosts_reload_timestamp_seconds"].labels().value
    assert reloaded == hosts_file.stat().st_mtime


def test_names_lists_the_file_and_the_inline_lines():
    corefile = ". {\nhosts hosts example {\n10.0.0.5 *.example\n}\n}"
    (hosts,) = load_configuration("Corefile", corefile, checking=True).plugins
    assert set(hosts.names()) == {"outside.example.", "*.example."}


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("hosts hosts\nforward . 192.0.2.53\nloop", "never reach forward; add fallthrough"),
        ("hosts hosts {\nfallthrough\n}\nforward . 192.0.2.53", None),
        ("hosts hosts corp.test\nforward . 192.0.2.53", None),
        ("hosts hosts\ncache\nloop", None),
        ("hosts absent", "cannot read absent"),
        ("hosts hosts {\nfallthough\n}", "did you mean 'fallthrough'?"),
        ("hosts hosts {\nweb.test 10.0.0.1\n}", "Corefile:3: web.test: 'web.test' is not an IP"),
    ],
)
def test_warnings(lines, warning):
    found = warnings_of(f". {{\n{lines}\n}}")
    assert [warning in text for text in found] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("ttl 0", "from 1 to 65535"),
        ("reload 5", "not a duration"),
        ("fallthrough_unsupported", "it needs fallthrough"),
        ("reload 1s 2s", "one too many"),
    ],
)
def test_refusals(option, cause):
    refusal = refusal_of(f". {{\nhosts hosts {{\n{option}\n}}\n}}")
    assert refusal.startswith("Corefile:3: ")
    assert cause in refusal


async def test_a_file_that_could_not_be_read_is_read_again_without_an_edit(tmp_path, caplog):
    (path := tmp_path / "hosts").write_text("192.0.2.1 a.test\n")
    async with Harness(f". {{\n hosts {path} {{\n reload 10ms\n }}\n}}") as server:
        await until_answered(server, "a.test", ["192.0.2.1"])
        path.write_text("192.0.2.22 a.test\n")
        with no_descriptors():
            await until_logged(caplog, "Too many open files")
            await asyncio.sleep(0.2)
            assert (await server.ask("a.test")).values == ["192.0.2.1"]
        await until_answered(server, "a.test", ["192.0.2.22"])
    assert caplog.text.count("Too many open files") == 1
