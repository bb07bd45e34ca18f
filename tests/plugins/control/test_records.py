import pytest

from tests.support.control import call, listed, post

REAL = ["192.0.2.1"]


def test_a_change_acts_on_the_next_query_though_the_answer_was_cached_and_replayed(server):
    assert [server.values("api.example.com") for _ in range(5)] == [REAL] * 5
    id = post(server, "/records", record="api.example.com. 5 IN A 192.0.2.9")
    assert [server.values("API.example.com") for _ in range(5)] == [["192.0.2.9"]] * 5
    assert server.values("api.example.com", tcp=True) == ["192.0.2.9"]
    assert server.values("api.example.com") == ["192.0.2.9"]
    assert call(server, "DELETE", f"/records/{id}") == (204, b"")
    assert server.values("API.example.com") == REAL


def test_a_name_that_was_denied_can_be_added(server):
    assert {server.rcode("new.test") for _ in range(4)} == {"NXDOMAIN"}
    post(server, "/records", record="New.Test A 192.0.2.9")
    assert server.ask("new.test").answer[0].to_text() == "new.test. 5 IN A 192.0.2.9"


def test_an_overridden_name_has_only_the_given_records(server):
    for line in ("A 192.0.2.8", "A 192.0.2.9", "A 192.0.2.9", 'TXT "a b"'):
        post(server, "/records", record=f"api.example.com. 5 IN {line}")
    assert server.values("api.example.com") == ["192.0.2.8", "192.0.2.9"]
    assert server.values("api.example.com", "TXT") == ['"a b"']
    assert len(server.values("api.example.com", "ANY")) == 3
    assert server.values("api.example.com", "AAAA") == []
    assert server.rcode("api.example.com", "AAAA") == "NOERROR"
    assert server.values("deep.api.example.com") == REAL


def test_the_nearest_wildcard_wins_at_any_depth(server):
    post(server, "/records", record="*.example.com. 5 IN A 192.0.2.2")
    post(server, "/records", record="*.b.example.com. 5 IN A 192.0.2.3")
    post(server, "/records", record="x.b.example.com. 5 IN A 192.0.2.4")
    names = ["example.com", "p.q.example.com", "p.q.b.example.com", "x.b.example.com"]
    assert [server.values(name) for name in names] == [[f"192.0.2.{n}"] for n in (1, 2, 3, 4)]
    assert server.ask("p.q.example.com").answer[0].name.to_text() == "p.q.example.com."
    post(server, "/records", record="* A 192.0.2.5")
    assert server.values("any.thing") == ["192.0.2.5"]


def test_a_cname_is_followed(server):
    post(server, "/records", record="alias.test. 5 IN CNAME other.test.")
    post(server, "/records", record="dangling.test. 5 IN CNAME nowhere.test.")
    post(server, "/records", record="loop.test. 5 IN CNAME loop.test.")
    assert [server.values("alias.test") for _ in range(3)] == [[*REAL, "other.test."]] * 3
    assert server.values("alias.test", "CNAME") == ["other.test."]
    assert server.rcode("dangling.test") == "NXDOMAIN"
    assert server.rcode("loop.test") == "SERVFAIL"
    post(server, "/records", record="other.test. 5 IN A 192.0.2.9")
    assert server.values("alias.test") == ["192.0.2.9", "other.test."]


def test_records_are_listed_and_deleted(server):
    first = post(server, "/records", record="a.test. 5 IN A 192.0.2.9")
    second = post(server, "/records", record="b.test. 7 MX 10 a.test.")
    one = {"id": first, "record": "a.test. 5 IN A 192.0.2.9"}
    other = {"id": second, "record": "b.test. 7 IN MX 10 a.test."}
    assert listed(server, "/records") == [one, other]
    assert listed(server, f"/records/{first}") == one
    assert call(server, "DELETE", f"/records/{first}")[0] == 204
    assert listed(server, "/records") == [other]
    assert call(server, "GET", f"/records/{first}")[0] == 404
    for unknown in (second + 1, "x", "0", "9" * 5000):
        assert call(server, "DELETE", f"/records/{unknown}")[0] == 404
    assert call(server, "DELETE", "/records")[0] == 204
    assert listed(server, "/records") == []
    assert server.rcode("b.test", "MX") == "NXDOMAIN"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "the record is missing"),
        ({"record": 5}, "not a string"),
        ({"recrod": "a. A 192.0.2.1"}, "did you mean 'record'"),
        ({"record": "a.test. 5 IN A 999.0.0.1"}, "not an IP address"),
        ({"record": "a.test. 5 IN A"}, "the data is missing"),
        ({"record": "a..test. 5 IN A 192.0.2.1"}, "empty label"),
        ({"record": "a. A 192.0.2.1\nb. A 192.0.2.1"}, "more follows"),
        ({"record": "$INCLUDE records.txt"}, "bad record"),
        ({"record": 'a.test. 5 CH TXT "x"'}, "class IN"),
        ({"record": "db.*. 5 IN A 192.0.2.1"}, "whole first label"),
        ({"record": "big.test. TXT " + f'"{"x" * 255}" ' * 240}, "over 60000 bytes"),
        (b"", "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b'{"record": "a', "not a JSON object"),
        (b"\0\xff", "not a JSON object"),
        (b'{"record": ' + b"[" * 100_000, "not a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.replay("either")
def test_a_bad_record_is_refused_with_the_cause(server, body, cause):
    status, reply = call(server, "POST", "/records", body)
    assert status == 400
    assert cause in reply["error"]
    assert listed(server, "/records") == []


def test_a_cname_stands_alone(server):
    post(server, "/records", record="a.test. A 192.0.2.1")
    status, reply = call(server, "POST", "/records", {"record": "a.test. CNAME b.test."})
    assert (status, "a CNAME stands alone" in reply["error"]) == (400, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_from_a_file_with_a_byte_order_mark(server, encoding):
    body = '{"record":\r\n"a.test. A 192.0.2.9"}\r\n'.encode(encoding)
    assert call(server, "POST", "/records", body)[0] == 201
    assert server.values("a.test") == ["192.0.2.9"]
