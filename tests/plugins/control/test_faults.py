import time
from concurrent.futures import ThreadPoolExecutor

import dns.exception
import dns.flags
import pytest

from tests.support.control import call, listed, post
from tests.support.server import eventually

NAME, REAL = "api.example.com", ["192.0.2.1"]


@pytest.mark.parametrize("rcode", ["SERVFAIL", "NXDOMAIN", "REFUSED", "NOERROR"])
def test_an_rcode_acts_at_once_and_is_not_cached(server, rcode):
    assert [server.values(NAME) for _ in range(4)] == [REAL] * 4
    id = post(server, "/faults", name=NAME, rcode=rcode.lower())
    assert [(server.rcode(NAME), server.values(NAME)) for _ in range(3)] == [(rcode, [])] * 3
    assert call(server, "DELETE", f"/faults/{id}")[0] == 204
    assert server.values(NAME) == REAL


@pytest.mark.parametrize(
    ("pattern", "hit", "missed"),
    [
        ("*.example.com", [NAME, "deep.api.example.com"], ["example.com", "badexample.com"]),
        ("db.*", ["db", "db.shop.test", "DB.x"], ["dbx.test", "a.db.test"]),
        ("DB.*.test.", ["db.shop.test", "db.a.b.test"], ["db.test", "db.shop.test.x"]),
        ("*-0.*", ["web-0.shop"], ["web-01.shop"]),
        ("example.com", ["example.com"], [NAME]),
        ("*", ["a", "a.b.c", "."], []),
    ],
)
def test_name_patterns(server, pattern, hit, missed):
    post(server, "/faults", name=pattern, rcode="REFUSED")
    assert [name for name in hit + missed if server.rcode(name) == "REFUSED"] == hit


def test_drop(server):
    post(server, "/faults", name=NAME, drop=True, count=2)
    for tcp in (False, True):
        with pytest.raises(dns.exception.Timeout):
            server.ask(NAME, timeout=0.3, tcp=tcp)
    assert server.values(NAME) == REAL


def test_truncate_sends_the_client_to_tcp(server):
    post(server, "/faults", name=NAME, truncate=True, count=1)
    assert server.values(NAME, tcp=True) == REAL
    reply = server.ask(NAME)
    assert (bool(reply.flags & dns.flags.TC), reply.answer) == (True, [])


@pytest.mark.replay("either")
def test_a_delay_may_outlast_the_deadline_and_holds_up_nobody_else(server):
    id = post(server, "/faults", name=NAME, delay="5s")
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.values, NAME, timeout=30)
        eventually(lambda: listed(server, f"/faults/{id}")["hits"])
        assert server.values("other.test") == REAL
        assert not slow.done()
        assert slow.result() == REAL
    assert time.monotonic() - began >= 4.99


def test_a_delay_joins_another_fault_or_a_record(server):
    post(server, "/records", record=f"{NAME}. A 192.0.2.9")
    post(server, "/faults", name=NAME, rcode="SERVFAIL", count=1)
    post(server, "/faults", name=NAME, delay=0.1)
    assert (server.rcode(NAME), server.values(NAME)) == ("SERVFAIL", ["192.0.2.9"])
    assert [query["duration"] > 0.09 for query in listed(server, "/queries")] == [True, True]


@pytest.mark.parametrize("type", ["aaaa", 28, "28"])
def test_type(server, type):
    post(server, "/faults", name=NAME, rcode=2, type=type)
    assert (server.rcode(NAME, "AAAA"), server.values(NAME)) == ("SERVFAIL", REAL)


def test_a_fault_for_one_client_never_reaches_another(server):
    post(server, "/faults", name=NAME, rcode="SERVFAIL", client="127.0.0.8/30")
    for _ in range(4):
        assert server.rcode(NAME, source="127.0.0.7") == "NOERROR"
    for _ in range(4):
        assert server.rcode(NAME, source="127.0.0.9") == "SERVFAIL"
    assert server.rcode(NAME, source="127.0.0.12") == "NOERROR"


@pytest.mark.replay("either")
def test_a_seed_repeats_the_same_luck(server):
    def outcomes(seed):
        call(server, "DELETE", "/faults")
        post(server, "/faults", name=NAME, rcode="SERVFAIL", probability=0.5, seed=seed)
        return [server.rcode(NAME) for _ in range(60)]

    first = outcomes(7)
    assert 15 < first.count("SERVFAIL") < 45
    assert outcomes(7) == first != outcomes(8)


def test_a_count_runs_out(server):
    id = post(server, "/faults", name=NAME, rcode="SERVFAIL", count=3)
    server.ask(NAME)
    expected = {"id": id, "name": NAME, "rcode": "SERVFAIL", "count": 3, "hits": 1}
    assert listed(server, "/faults") == [expected]
    assert [server.rcode(NAME) for _ in range(4)] == ["SERVFAIL"] * 2 + ["NOERROR"] * 2
    assert listed(server, "/faults") == []
    assert call(server, "DELETE", f"/faults/{id}")[0] == 204


def test_a_duration_runs_out(server):
    began = time.monotonic()
    post(server, "/faults", name=NAME, rcode="SERVFAIL", duration="500ms")
    eventually(lambda: server.rcode(NAME) == "NOERROR")
    assert time.monotonic() - began >= 0.5
    assert listed(server, "/faults") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": None}, "the name is missing"),
        ({"name": ""}, "not a name"),
        ({"name": "a..b"}, "empty label"),
        ({"name": ["a"]}, "not a string"),
        ({"drop": False}, "has none"),
        ({"rcode": "SERVFAIL"}, "has rcode and drop"),
        ({"rcode": "BROKEN"}, "not a DNS response code"),
        ({"rcode": 16}, "from 0 to 15"),
        ({"rcode": 2.5}, "not a whole number"),
        ({"drop": "yes"}, "neither true nor false"),
        ({"delay": "soon"}, "not a duration"),
        ({"delay": -1}, "out of range"),
        ({"delay": "1h"}, "out of range"),
        ({"delay": 10**400}, "out of range"),
        ({"type": "AAA"}, "not a DNS type"),
        ({"client": "10.0.0.0/33"}, "CIDR"),
        ({"namespace": "Shop!"}, "not the name of a namespace"),
        ({"namespace": "shop"}, "only with the kubernetes plugin"),
        ({"probability": 1.5}, "from 0 to 1"),
        ({"probability": True}, "from 0 to 1"),
        ({"seed": 1}, "without a probability"),
        ({"count": 0}, "at least 1"),
        ({"duration": 0}, "out of range"),
        ({"probabilty": 1}, "did you mean 'probability'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.replay("either")
def test_a_bad_fault_is_refused_with_the_cause(server, change, cause):
    status, reply = call(server, "POST", "/faults", {"name": "a.test", "drop": True} | change)
    assert status == 400
    assert cause in reply["error"]
    assert listed(server, "/faults") == []


@pytest.mark.replay("either")
def test_there_is_a_limit(server):
    for _ in range(1000):
        post(server, "/faults", name="a.test", drop=True)
    status, reply = call(server, "POST", "/faults", {"name": "a.test", "drop": True})
    assert (status, "1000 already" in reply["error"]) == (400, True)
