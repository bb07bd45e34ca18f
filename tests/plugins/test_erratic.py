import asyncio

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness


def erratic(options):
    return ". {\n erratic {\n" + options.replace(";", "\n") + "\n}\n}"


async def fate(server):
    try:
        return "t" if "tc" in (await server.ask("a.test")).flags else "."
    except TimeoutError:
        return "d"


@pytest.mark.parametrize(
    ("options", "fates"),
    [
        ("", "d.d.d."),
        ("drop 3", "d..d.."),
        ("drop 0", "......"),
        ("truncate", "t.t.t."),
        ("truncate 2; drop 3", "d.tdt."),
        ("delay 1 1ms", "......"),
    ],
)
async def test_one_query_in_so_many(options, fates):
    async with Harness(erratic(options)) as server:
        assert "".join([await fate(server) for _ in fates]) == fates


async def test_a_delayed_reply_is_overtaken():
    async with Harness(erratic("delay 2 200ms")) as server:
        asking = [asyncio.create_task(server.ask(name)) for name in ("slow.test", "quick.test")]
        order = [(await reply).answer[0].split()[0] for reply in asyncio.as_completed(asking)]
    assert order == ["quick.test.", "slow.test."]


async def test_answers_and_readiness():
    async with Harness(erratic("drop 0; large")) as server:
        assert (await server.ask("a.test", tcp=True)).values == ["192.0.2.53"] * 30
        assert (await server.ask("a.test", "AAAA")).answer == ["a.test. 0 IN AAAA 2001:db8::53"]
        readiness = []
        for _ in range(4):
            readiness.append(server.plugin("erratic").ready())
            assert (await server.ask("a.test", "MX")).rcode == "SERVFAIL"
    assert readiness == [False, True, True, False]


async def test_a_truncated_transfer_lacks_its_last_soa():
    async with Harness(erratic("truncate 2")) as server:
        cut, whole = [(await server.ask("a.test", "AXFR", tcp=True)).answer for _ in range(2)]
    assert " SOA " in cut[0]
    assert whole == [*cut, cut[0]]


@pytest.mark.parametrize("options", ["drop -1", "drop 1 2", "delay 1 1", "trunc", "large 1"])
def test_mistakes(options):
    with pytest.raises(ConfigError, match="Corefile:3"):
        load_configuration("Corefile", erratic(options))
