"""One client's flood to a silent upstream keeps no other client out."""

import asyncio

import pytest

from corepy.testing import Harness
from corepy_plugins.forward import forwarder
from tests.support.forwarding import counted, forward, soon


def only_good_names(asked):
    return asked.reply("192.0.2.1") if asked.name.startswith("good") else None


@pytest.mark.replay("either")
@pytest.mark.parametrize("limit", ["max_concurrent 8", "the process's"])
async def test_the_client_with_the_most_gives_way(upstream, monkeypatch, limit):
    if limit == "the process's":
        limit = ""
        monkeypatch.setattr(forwarder, "MAX_CONCURRENT", 8)
    server = upstream(only_good_names)
    async with Harness(forward(server, options=f"{limit}; read_timeout 60s")) as corepy:
        flood = [asyncio.create_task(corepy.ask(f"{n}.test")) for n in range(8)]
        await soon(lambda: len(server.asked()) == 8)
        assert (await corepy.ask("more.test")).rcode == "REFUSED"
        assert (await corepy.ask("good.test", client="127.0.0.2")).values == ["192.0.2.1"]
        assert (await flood[4]).rcode == "REFUSED"
        assert sum(task.done() for task in flood) == 1

        # A second flood gets a share, and then no more.
        flood += [asyncio.create_task(corepy.ask(f"x{n}.test", client="::1")) for n in range(8)]
        await soon(lambda: sum(task.done() for task in flood) == 8)
        assert counted("corepy_forward_waiting_queries") == 8
        assert not flood[6].done()
        corepy._server.pipeline.close()
        for task in flood:
            task.cancel()
        await soon(lambda: counted("corepy_forward_waiting_queries") == 0)
    assert not forwarder._ALL_SHARES._held
