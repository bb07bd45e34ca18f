import asyncio

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.backend import Backend
from tests.support.forwarding import counted, forward, soon
from tests.support.upstream import silent


async def test_a_slow_query_fails_and_its_upstream_is_still_checked(upstream, caplog):
    server = upstream(silent)
    corefile = forward(server, options="read_timeout 500ms", plugins="errors; cancel 20ms")
    async with Harness(corefile) as corepy:
        assert (await corepy.ask("a.test")).rcode == "SERVFAIL"
        assert "a.test. A: context deadline exceeded" in caplog.text
        assert counted("corepy_forward_waiting_queries") == 0
        await soon(lambda: server.asked("."))


async def test_a_quick_query_is_left_alone(upstream):
    async with Harness(forward(upstream(), plugins="cancel")) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.1"]


async def test_a_time_out_is_not_replayed():
    async with Harness(". {\n cancel 20ms\n backend\n}", Backend) as corepy:
        backend = corepy.plugin("backend")
        quick, backend.answer = backend.answer, lambda request: asyncio.Event().wait()
        assert [(await corepy.ask("a.test")).rcode for _ in range(3)] == ["SERVFAIL"] * 3
        backend.answer = quick
        assert (await corepy.ask("a.test")).rcode == "NOERROR"


@pytest.mark.parametrize("arguments", ["0s", "-1s", "5", "1s 2s"])
def test_mistakes(arguments):
    with pytest.raises(ConfigError, match=r"Corefile:2.*cancel"):
        load_configuration("Corefile", f". {{\n cancel {arguments}\n}}")
