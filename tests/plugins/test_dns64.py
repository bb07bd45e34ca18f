import pytest

from corepy import CD, RD, ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.forwarding import counted, forward
from tests.support.upstream import answering, failing

TRANSLATED = ["64:ff9b::c000:221"]


def dual(asked):
    return asked.reply("192.0.2.33" if asked.type == "A" else "2001:db8::1")


def for_aaaa(**how):
    return lambda asked: (
        asked.reply("192.0.2.33", ttl=900) if asked.type == "A" else asked.reply(**how)
    )


# The examples of RFC 6052, section 2.4.
@pytest.mark.parametrize(
    ("directive", "address"),
    [
        ("dns64", "64:ff9b::c000:221"),
        ("dns64 2001:db8::/32", "2001:db8:c000:221::"),
        ("dns64 2001:db8:100::/40", "2001:db8:1c0:2:21::"),
        ("dns64 2001:db8:122::/48", "2001:db8:122:c000:2:2100::"),
        ("dns64 2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"),
        ("dns64 2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100:0"),
        ("dns64 {; prefix 2001:db8:122:344::/96; }", "2001:db8:122:344::c000:221"),
    ],
)
async def test_prefixes(upstream, directive, address):
    async with Harness(forward(upstream(answering("192.0.2.33")), plugins=directive)) as server:
        reply = await server.ask("a.test", "AAAA", client="::1")
    assert reply.answer == [f"a.test. 60 IN AAAA {address}"]


@pytest.mark.parametrize(
    ("options", "client", "script", "values"),
    [
        ("", "127.0.0.1", for_aaaa(), []),
        ("allow_ipv4", "127.0.0.1", for_aaaa(), TRANSLATED),
        ("", "::1", dual, ["2001:db8::1"]),
        ("translate_all", "::1", dual, TRANSLATED),
        ("", "::1", for_aaaa(rcode="NXDOMAIN"), []),
        ("", "::1", for_aaaa(rcode="REFUSED"), TRANSLATED),
        ("", "::1", for_aaaa(flags="TC"), []),
        ("", "::1", failing("NOERROR"), []),
    ],
)
async def test_what_is_translated(upstream, options, client, script, values):
    async with Harness(forward(upstream(script), plugins=f"dns64 {{; {options}; }}")) as server:
        assert (await server.ask("a.test", "AAAA", client=client)).values == values


async def test_without_an_soa_the_ttl_is_at_most_600(upstream):
    async with Harness(forward(upstream(for_aaaa(rcode="SERVFAIL")), plugins="dns64")) as server:
        assert " 600 " in (await server.ask("a.test", "AAAA", client="::1")).answer[0]


async def test_a_silent_upstream_is_not_taken_for_no_address(upstream):
    resolver = upstream(lambda asked: None if asked.type == "A" else asked.reply())
    async with Harness(forward(resolver, options="read_timeout 100ms", plugins="dns64")) as server:
        assert (await server.ask("a.test", "AAAA", client="::1")).rcode == "SERVFAIL"


async def test_replays_are_counted_and_kept_from_ipv4_clients(upstream):
    metric = "coredns_dns64_requests_translated_total", "dns://:53"
    async with Harness(forward(upstream(for_aaaa()), plugins="dns64; cache")) as server:
        before = counted(*metric)
        for _ in range(5):
            assert (await server.ask("a.test", "AAAA", client="::1")).values == TRANSLATED
            assert (await server.ask("a.test", "AAAA")).values == []
        assert counted(*metric) == before + 5


@pytest.mark.parametrize("prefix", ["10.0.0.0/8", "64:ff9b::", "64:ff9b::/95", "64::/24", "a b"])
def test_mistakes(prefix):
    with pytest.raises(ConfigError, match=r"Corefile:2.*dns64"):
        load_configuration("Corefile", f". {{\n dns64 {prefix}\n}}")


async def test_a_failed_look_up_is_not_taken_for_no_address(upstream):
    resolver = upstream(lambda q: q.reply(rcode="SERVFAIL" if q.type == "A" else "NOERROR"))
    async with Harness(forward(resolver, plugins="dns64")) as server:
        assert (await server.ask("a.test", "AAAA", client="::1")).rcode == "SERVFAIL"


@pytest.mark.parametrize(("flags", "values"), [(RD, TRANSLATED), (RD | CD, [])])
async def test_a_client_that_validates_gets_no_made_up_record(upstream, flags, values):
    async with Harness(forward(upstream(for_aaaa()), plugins="dns64")) as server:
        reply = await server.ask("a.test", "AAAA", client="::1", flags=flags, dnssec_ok=True)
    assert reply.values == values
