"""The writes of a status and of a count, against faults that a real API server does not make."""

import asyncio
import logging
from types import SimpleNamespace

import pytest

from corepy import Version
from corepy.kube import ApiError
from corepy_plugins.control.objects.status import StatusWriter, next_status
from corepy_plugins.control.objects.tracker import Objects
from corepy_plugins.control.rules.tables import FaultTable, RecordTable
from corepy_plugins.control.rules.usage import Claim, Sent
from corepy_plugins.control.rules.waiting import HeldQueries
from tests.support.dns_objects import dns_fault

LOG = logging.getLogger("test")
REQUEST = SimpleNamespace(extend_deadline=lambda seconds: None)


class Api:
    """Gives these replies in turn, and then takes every write. A number is an error's status."""

    def __init__(self, *replies):
        self.replies, self.calls, self.replicas = list(replies), [], []

    async def request(self, method, path, **options):
        if path.endswith("/dnsreplicas") and method == "GET":
            return {"items": self.replicas}
        self.calls.append((method, path))
        reply = self.replies.pop(0) if self.replies else {"metadata": {"resourceVersion": "9"}}
        if isinstance(reply, int):
            raise ApiError(reply, f"status {reply}")
        return reply


def document(key="shop/x", uid="1", labels=None, status=None):
    item = dns_fault(key, name="db", drop=True, count=1)
    item["metadata"] |= {"uid": uid, "generation": 1, "resourceVersion": "1", "labels": labels}
    return item | {"status": status or {}}


def loaded_by(api, *documents):
    objects = Objects(RecordTable(Version()), FaultTable(Version(), HeldQueries(LOG)), LOG)
    objects.client = api
    for item in documents:
        objects.update(None, item)
    return objects


def writer_of(api, *documents, alive=True):
    writer = StatusWriter(api, loaded_by(api, *documents), LOG)
    if alive:
        writer._alive = lambda: {writer._replicas.own_name}
    return writer


def claim(id):
    return Claim("10.0.0.1", [1], Sent(1, "A", id, 0), True, False, 5)


@pytest.mark.parametrize(
    ("replies", "verdict", "is_alone"),
    [
        ((409, document()), "begin", False),
        ((409, document(uid="2")), "miss", False),
        ((404, 404), "miss", False),
        ((403, document()), "begin", True),
        ((409, 500), "begin", True),
    ],
)
async def test_a_count_whose_write_is_refused(replies, verdict, is_alone, caplog):
    [loaded] = loaded_by(Api(*replies), document()).all()
    assert await loaded.usage.decide(REQUEST, claim(1)) == verdict
    assert ("counts by itself" in caplog.text) == is_alone


async def test_what_changes_no_count_needs_no_write():
    other = {"client": "10.0.0.2", "written": [1], "queries": []}
    usage = {"generation": 1, "revision": 1, "hits": 1, "lookups": [other]}
    api = Api(409, document(status={"usage": usage}))
    [loaded] = loaded_by(api, document()).all()
    assert await loaded.usage.decide(REQUEST, claim(1)) == "miss"
    assert [method for method, _ in api.calls] == ["PATCH", "GET"]
    waits = []
    await loaded.usage.decide(SimpleNamespace(extend_deadline=waits.append), claim(2))
    assert waits == []


async def test_each_namespace_gets_a_turn_and_nothing_is_written_twice():
    many = [document(f"big/x{n}", str(n)) for n in range(30)]
    writer = writer_of(api := Api(), *many, document("small/x"))
    await writer._report_some()
    assert [path.split("/")[5] for _, path in api.calls] == ["big"] * 10 + ["small"]
    while await writer._report_some():
        assert len(api.calls) <= 31
    assert len(set(api.calls)) == 31


async def test_an_object_that_goes_during_a_write_gets_none():
    first, second = document("shop/a"), document("shop/b", "2")
    writer = writer_of(api := Api(), first, second)
    asyncio.get_running_loop().call_soon(writer._objects.update, second, None)
    request = api.request

    async def slowly(*arguments, **options):
        await asyncio.sleep(0)
        return await request(*arguments, **options)

    api.request = slowly
    await writer._report_some()
    assert len(api.calls) == 1


async def test_nothing_is_written_before_the_other_replicas_are_known():
    writer = writer_of(api := Api(), document(), alive=False)
    assert not await writer._report_some()
    assert api.calls == []


async def test_a_refusal_is_not_taken_for_a_lost_race(caplog):
    await writer_of(Api(403), document())._report_some()
    assert "cannot write a status" in caplog.text
    writer = writer_of(Api(403, 403), document(labels={"corepy.test/lease-seconds": "0"}))
    for call in (writer._delete_lapsed, writer._replicas.renew):
        with pytest.raises(ApiError):
            await call()


async def test_a_fault_that_has_ended_stays_so():
    ended = {"observedGeneration": 1, "conditions": [{"type": "Active", "reason": "UsedUp"}]}
    [loaded] = loaded_by(Api(), document(status=ended)).all()
    assert "conditions" not in next_status(loaded, "a", {"a"}, [], [])
