"""Which block and which plugins a query meets."""

import dns.message
import pytest

from corepy import ConfigError, Plugin, load_configuration
from corepy.testing import Harness


class Say(Plugin):
    name = "say"
    backend = True

    def __init__(self, directive):
        self.word = directive.args[0]
        self.zones = directive.zones(1, ["."])

    async def serve(self, request, next):
        return request.reply(f"{request.name} 5 TXT {self.word}")


class Chase(Plugin):
    name = "chase"

    async def serve(self, request, next):
        if request.name.startswith("end."):
            return await next(request)
        inner = await request.lookup(request.name.partition(".")[2] or "again", request.type)
        return request.reply(inner.records()[0], rcode=inner.rcode)


def plugin(name, **attributes):
    return type(name, (Plugin,), {"name": name, **attributes})


def order(names, *plugins):
    text = ". {\n" + "\n".join(names.split()) + "\n}"
    return " ".join(p.name for p in load_configuration("Corefile", text, plugins=plugins).plugins)


async def test_the_longest_zone_wins_and_ds_goes_to_the_parent():
    corefile = "test {\n say outer\n}\na.test b.test {\n say inner\n}\nempty.test {\n}"
    async with Harness(corefile, Say) as server:
        assert (await server.ask("x.B.test", "TXT")).values == ['"inner"']
        assert (await server.ask("xa.test", "TXT")).values == ['"outer"']
        assert (await server.ask("a.test", "DS")).values == ['"outer"']
        assert (await server.ask("elsewhere")).rcode == "REFUSED"
        assert (await server.ask("empty.test")).rcode == "REFUSED"
        assert (await server.ask("a.test", klass="CH")).rcode == "REFUSED"


async def test_ds_stays_with_a_stub_domain():
    async with Harness(". {\n say root\n}\ncorp.test {\n say stub\n}", Say) as server:
        for name, block in (("corp.test", "stub"), ("a.corp.test", "stub"), ("test", "root")):
            assert (await server.ask(name, "DS")).values == [f'"{block}"']


async def test_a_query_outside_a_plugins_zones_runs_off_the_chain():
    async with Harness(". {\n say x a.test\n}", Say) as server:
        assert (await server.ask("a.test")).rcode == "NOERROR"
        reply = await server.ask("b.test")
        assert (reply.rcode, reply.flags) == ("SERVFAIL", {"rd"})


async def test_edns():
    async with Harness(". {\n say x\n}", Say) as server:
        assert (await server.ask("a")).options is None
        cookie, private = (10, bytes(8)), (65001, b"x")
        assert (await server.ask("a", options=[cookie, private])).options == (cookie,)
        [wire] = await server.send(dns.message.make_query("a", "A", use_edns=1).to_wire())
        reply = dns.message.from_wire(wire)
        assert (reply.rcode(), reply.edns, reply.answer) == (16, 0, [])


async def test_inner_look_ups_go_through_the_server_with_a_depth_limit():
    async with Harness(". {\n chase\n}\nend.test {\n say found\n}", Say, Chase) as server:
        assert (await server.ask("a.b.end.test.", "TXT")).values == ['"found"']
        assert (await server.ask("never.ends")).rcode == "SERVFAIL"


def test_order_is_corednss_with_places_for_new_plugins():
    plugins = [
        plugin("plain"),
        plugin("second"),
        plugin("store", backend=True),
        plugin("first", before="log"),
        plugin("late", after="cache"),
        plugin("later", after="late"),
        plugin("close", before="cache"),
    ]
    written = "whoami later close store cache plain late log second loadbalance first errors"
    running = "errors first log loadbalance plain second close cache late later store whoami"
    assert order(written, *plugins) == running


@pytest.mark.parametrize(
    ("plugins", "words"),
    [
        ([plugin("a", before="b"), plugin("b", after="a")], "go in a circle: a -> b -> a"),
        ([plugin("a", after="cahce"), plugin("b")], "did you mean 'cache'"),
        ([plugin("a", ready=True), plugin("b")], "replaces self.ready"),
        ([plugin("a", __init__=lambda p, d: setattr(p, "name", "x")), plugin("b")], "self.name"),
        ([plugin("a", start=lambda self: None), plugin("b")], "write async def start"),
        ([plugin("a", __init__=lambda self, d: d.args[0]), plugin("b")], r"IndexError.*routing.py"),
    ],
)
def test_a_plugin_that_cannot_be_placed_or_made(plugins, words):
    with pytest.raises(ConfigError, match=f"Corefile:2: a: .*{words}"):
        order("a b", *plugins)


async def test_an_observer_sees_only_the_zones_that_it_has_once_started():
    seen = []

    class Watch(Plugin):
        name = "watch"

        async def start(self):
            self.zones = ["a.test"]

        def observe(self, request, response, sent):
            seen.append(request.name)

    async with Harness(". {\n watch\n say yes\n}", Watch, Say) as server:
        for name in ("a.test", "b.test", "x.a.test", "xa.test"):
            await server.ask(name, "TXT")
    assert seen == ["a.test.", "x.a.test."]
