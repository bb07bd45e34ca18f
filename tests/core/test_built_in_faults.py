"""Built-in plugins run without a guard, so the pipeline answers for what they raise."""

import asyncio

import pytest

from corepy.testing import Harness
from corepy_plugins.whoami import Whoami


@pytest.mark.parametrize("error", [KeyError, BaseException, SystemExit, asyncio.CancelledError])
async def test_it_costs_one_query_which_fails_at_once(monkeypatch, caplog, error):
    serve = Whoami.serve

    async def faulty(self, request, next):
        if request.name == "bad.test.":
            raise error
        return await serve(self, request, next)

    monkeypatch.setattr(Whoami, "serve", faulty)
    async with Harness(". {\n whoami\n}") as server:
        assert (await server.ask("bad.test")).rcode == "SERVFAIL"
        assert (await server.ask("good.test")).rcode == "NOERROR"
    (entry,) = [record for record in caplog.records if record.levelname == "ERROR"]
    assert entry.name.endswith("whoami")
    assert error.__name__ in entry.getMessage()
