import dns.exception
import pytest

from tests.support.compare import assert_same_replies
from tests.support.needs import needs
from tests.support.rules import refusal_of, serving

LISTS = """acl open.test {
    allow
}
acl test {
    allow net 10.1.0.0/16 2001:db8::1
    filter type AAAA HTTPS net *
    BLOCK net 10.0.0.0/8 2001:db8::/32 TYPE *
}
acl {
    drop net 10.9.9.9
}"""


@pytest.mark.parametrize(
    ("name", "type", "client", "outcome"),
    [
        ("a.test", "A", "10.1.2.3", "allowed"),
        ("a.test", "AAAA", "2001:db8::1", "allowed"),
        ("a.test", "A", "10.2.0.1", "blocked"),
        ("a.test", "A", "::ffff:10.2.0.1", "blocked"),
        ("a.test", "A", "2001:db8::2", "blocked"),
        ("a.test", "HTTPS", "10.2.0.1", "filtered"),
        ("a.test", "A", "11.0.0.1", "allowed"),
        ("a.test", "A", "fe80::1%eth0", "allowed"),
        ("a.open.test", "A", "10.9.9.9", "allowed"),
        ("a.lan", "A", "10.2.0.1", "allowed"),
    ],
)
async def test_the_first_policy_that_applies_decides(name, type, client, outcome):
    async with serving(LISTS) as server:
        reply = await server.ask(name, type, client=client, udp_size=1232)
    assert (reply.rcode, reply.values, reply.options) == {
        "allowed": ("NOERROR", ["192.0.2.1"], ()),
        "blocked": ("REFUSED", [], ((15, b"\0\x0f"),)),
        "filtered": ("NOERROR", [], ((15, b"\0\x11"),)),
    }[outcome]


@pytest.mark.replay("on")
async def test_a_reply_is_replayed_only_if_no_rule_could_tell_clients_apart():
    async with serving("acl test {\nblock type MX net 10.0.0.2\n}") as server:
        asked = server.plugin("backend").asked
        for name, type, reaching in [("a.test", "A", 1), ("a.lan", "MX", 1), ("a.test", "MX", 5)]:
            asked.clear()
            for _ in range(5):
                await server.ask(name, type, client="10.0.0.1")
            assert len(asked) == reaching
        assert (await server.ask("a.test", "MX", client="10.0.0.2")).rcode == "REFUSED"


@pytest.mark.replay("both")
def test_drop_and_metrics(serve):
    policies = "block type MX\nfilter type AAAA\ndrop net 127.0.0.9"
    server = serve(f". {{\nprometheus METRICS\nacl test {{\n{policies}\n}}\nwhoami\n}}")
    with pytest.raises(dns.exception.Timeout):
        server.ask("a.test", source="127.0.0.9", timeout=0.2)
    for type in ["MX"] * 4 + ["AAAA"] * 3 + ["A"] * 2:
        server.ask("a.test", type)
    for outcome, count in {"blocked": 4, "filtered": 3, "dropped": 1}.items():
        assert server.metric(f"coredns_acl_{outcome}_requests_total", zone="test.") == count
    assert server.metric("coredns_acl_allowed_requests_total") == 2


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("blok", "did you mean 'block'"),
        ("block 10.0.0.0/8", "expected type or net"),
        ("block type net 10.0.0.1", "nothing follows 'type'"),
        ("block net", "nothing follows 'net'"),
        ("block type AAA", "not a DNS type"),
        ("block net 10.0.0.0/33", "not an IP address or a CIDR"),
    ],
)
def test_mistakes_are_refused(policy, said):
    refusal = refusal_of(f"acl {{\n{policy}\n}}")
    assert refusal.startswith("Corefile:3: ") and said in refusal


@needs("coredns")
def test_replies_are_those_of_the_packaged_coredns(serve, tmp_path):
    corefile = """. {
        bind 127.0.0.1
        acl a.test {
            allow type A net 127.0.0.1
            filter type AAAA
            block type MX net 10.0.0.0/8
        }
        acl test {
            block type A TXT net 127.0.0.0/8
        }
        template ANY ANY
    }"""
    names, types = ("a.test", "b.test", "lan"), ("A", "AAAA", "MX", "TXT")
    assert_same_replies(serve, tmp_path, corefile, [f"{n} {t}" for n in names for t in types])
