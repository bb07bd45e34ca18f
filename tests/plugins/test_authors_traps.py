"""What a plugin's author would write first either works, or is refused with its line."""

import re
import socket

import dnslib
import pytest

from corepy import (
    ConfigError,
    Counter,
    Gauge,
    Histogram,
    Plugin,
    Record,
    Response,
    load_configuration,
    make_query,
)
from corepy.testing import Harness
from tests.support.backend import SOA, Backend
from tests.support.upstream import failing

WORLD = ["www.test. 60 IN CNAME Web.Test.", "web.test. 60 IN A 192.0.2.1"]
CALLS, LEVEL = Counter("traps_total", "", ["type"]), Gauge("traps_level", "").labels()
SECONDS = Histogram("traps_seconds", "").labels()


class Reader(Plugin):
    """Notes all that can be read from each response."""

    name = "reader"

    def __init__(self, directive):
        self.seen = []

    async def serve(self, request, next):
        response = await next(request)
        names = [name for name in dir(Response) if not name.startswith("_")]
        values = {name: getattr(response, name) for name in names}
        self.seen.append({name: v for name, v in values.items() if not callable(v)})
        CALLS.labels(request.type).inc()
        LEVEL.inc()
        SECONDS.observe(1)
        return response


def marked(request):
    response = request.reply(f"{request.name} 60 A 192.0.2.1")
    response.firm_ttl, response.udp_size, response.error = True, 600, "odd"
    return response


@pytest.mark.parametrize("source", ["answer", "NXDOMAIN", "SERVFAIL", "backend"])
async def test_a_response_reads_the_same_from_the_cache(upstream, source):
    resolver = upstream(failing(source) if source.isupper() else None)
    behind = "backend" if source == "backend" else f"forward . {resolver}"
    text = f". {{\n reader\n cache {{\n keepttl\n}}\n {behind}\n}}"
    async with Harness(text, Reader, Backend) as server:
        if source == "backend":
            server.plugin("backend").answer = marked
        for _ in range(3):
            await server.ask("a.test")
        miss, *hits = server.plugin("reader").seen
        assert server.metric("coredns_cache_hits_total") == 2
    assert hits == [miss, miss]
    assert miss["relayed"] == (source != "backend")


class Office(Plugin):
    name, backend = "office", True

    def provide_metadata(self, request):
        request.set_metadata("office/host", request.peer[0])

    async def serve(self, request, next):
        return request.reply(f"{request.name} 60 TXT {request.client}")


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ['answer "a.test. 60 TXT {{ .Remote }}"'],
        ['answer "a.test. 60 TXT {{ .Meta `office/host` }}"'],
        ["var host metadata('office/host')", 'answer "a.test. 60 TXT {{ .Var.host }}"'],
    ],
)
async def test_the_cache_gives_no_client_the_answer_of_another(lines):
    template = "template IN TXT {\n" + "\n".join(lines) + "\n}" if lines else ""
    async with Harness(f". {{\n metadata\n cache\n office\n {template}\n}}", Office) as server:
        for client in ["127.0.0.2", "127.0.0.3"] * 2:
            assert (await server.ask("a.test", "TXT", client=client)).values == [f'"{client}"']


async def test_without_a_plugin_of_ones_own_a_hit_has_aa_as_in_coredns():
    async with Harness(". {\n cache\n}", upstream=WORLD) as server:
        assert ["aa" in (await server.ask("web.test")).flags for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("async def ready(self): return False", "is async.*write def ready"),
        ("async def link(self): pass", "is async"),
        ("async def activate(self): pass", "is async"),
        ("async def __init__(self, directive): pass", "is async"),
        ("async def observe(self, request, response, sent): pass", "is async"),
        ("async def provide_metadata(self, request): pass", "is async"),
        ("async def transfer(self, zone): pass", "is async"),
        ("async def search_path(self, request): pass", "is async"),
        ("def start(self): pass", "is not async.*write async def start"),
        ("async def start(self): yield", "has a yield"),
        ("def serve(self, request, next): yield", "has a yield"),
        ("async def serve(self, request): pass", r"async def serve\(self, request, next\)"),
        ("def observe(self, request, response): pass", "takes other arguments"),
    ],
)
def test_a_method_that_could_not_work_is_refused(tmp_path, method, fault):
    source = f"from corepy import Plugin\nclass P(Plugin):\n name = 'p'\n {method}\n"
    (tmp_path / "p.py").write_text(source)
    text = ". {\n python p.py\n p\n metadata\n autopath @p\n transfer {\n to *\n}\n}"
    with pytest.raises(ConfigError, match=r"Corefile:3: p: P\..*p\.py:4\)") as caught:
        load_configuration(
            tmp_path / "Corefile",
            text if "search_path" in method else text.replace("autopath @p", ""),
            checking=True,
        )
    assert re.search(fault, str(caught.value))


async def test_a_plain_serve_may_answer_or_pass_on():
    class Plain(Plugin):
        name = "plain"

        def serve(self, request, next):
            return request.deny() if request.name == "www.test." else next(request)

        def transfer(self, zone):
            yield SOA

    async with Harness(". {\n plain\n transfer {\n to *\n}\n}", Plain, upstream=WORLD) as server:
        assert (await server.ask("www.test")).rcode == "NXDOMAIN"
        assert (await server.ask("web.test")).values == ["192.0.2.1"]


def test_the_records_of_a_response_read_like_records():
    response = Response("NOERROR", 0, make_query("www.test", 1).qname)
    response.answer = WORLD
    alias, address = response.answer
    assert (alias.name, alias.type, alias.ttl) == ("www.test.", "CNAME", 60)
    assert (alias.target, alias.address, address.target) == ("web.test.", None, None)
    assert address.address == address.value == "192.0.2.1"
    assert alias.with_target("b.test.").target == "b.test."
    assert [r.rtype != "A" for r in response.answer] == [True, False]
    assert address.rtype == dnslib.QTYPE.A and dnslib.QTYPE[address.rtype] == "A"
    assert Record.of_address("Web.test.", 5, "192.0.2.1") in response.answer
    assert dnslib.RR.fromZone(WORLD[1]) == [address] != dnslib.RR.fromZone("web.test. A 0.0.0.0")


@pytest.mark.parametrize("behind", ["", "forward . dns.invalid", "grpc . 127.0.0.1:9"])
async def test_the_harness_upstream_is_a_resolver(monkeypatch, behind):
    monkeypatch.setattr(socket.socket, "connect", None)
    world = [*WORLD, "a.b.own. 60 CNAME gone.own.", "own. 7 SOA a. b. 1 2 3 4 7", "x. 1 CNAME x."]
    async with Harness(f". {{\n reader\n {behind}\n}}", Reader, upstream=world) as server:
        reply = await server.ask("www.test")
        assert ([value.lower() for value in reply.values], reply.flags) == (
            ["web.test.", "192.0.2.1"],
            {"rd", "ra"},
        )
        for name, rcode, zone in [
            ("none.test", "NXDOMAIN", "."),
            ("b.own", "NOERROR", "own."),
            ("a.b.own", "NXDOMAIN", "own."),
        ]:
            reply = await server.ask(name)
            assert (reply.rcode, reply.authority[0].split()[0]) == (rcode, zone)
        assert (await server.ask("x")).rcode == "SERVFAIL"
        assert all(seen["relayed"] for seen in server.plugin("reader").seen)


@pytest.mark.parametrize(("root", "file"), [("", "data/hosts"), ("root data", "hosts")])
async def test_the_harness_folder_holds_the_data_files(tmp_path, root, file):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/hosts").write_text("192.0.2.7 a.test\n")
    async with Harness(f". {{\n {root}\n hosts {file}\n}}", folder=tmp_path) as server:
        assert (await server.ask("a.test")).values == ["192.0.2.7"]


async def test_each_harness_starts_with_its_own_metrics():
    (constant := Gauge("traps_constant", "").labels()).set(5)
    for _ in range(2):
        async with Harness.for_plugin(Reader) as server:
            await server.ask("a.test")
            async with Harness.for_plugin(Reader) as inner:
                await inner.ask("a.test", "TXT")
        names = "traps_total", "traps_level", "traps_seconds"
        assert [server.metric(name) for name in names] == [2, 2, 2]
        assert (server.metric("traps_total", type="A"), constant.value) == (1, 5)
    with pytest.raises(KeyError, match="no metric"):
        server.metric("traps_total", typo="A")


@pytest.mark.parametrize("name", ["requests_total", "request_duration_seconds"])
async def test_each_harness_counts_its_own_queries(name):
    for _ in range(2):
        async with Harness(". {\n prometheus 127.0.0.1:0\n whoami\n}") as server:
            for count in (1, 2):
                await server.ask("counted.test")
                assert server.metric(f"coredns_dns_{name}") == count
