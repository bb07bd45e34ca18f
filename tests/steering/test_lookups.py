"""From the queries that resolvers send, back to look-ups and findings."""

import pytest

from corepy.control.gate import Evidence
from corepy.testing import LoggedQuery
from corepy_commands.report.findings import workloads
from corepy_commands.report.lookups import find_lookups

DOMAIN = "cluster.local."
PATH = ["shop.svc.cluster.local.", "svc.cluster.local.", DOMAIN, "corp.test."]
DATA = {"A": "192.0.2.1", "AAAA": "2001:db8::1"}


def query(name, result, type="A", time=0.0, **more):
    answers = [f"{name} 5 IN {type} {DATA[type]}"] if result == "found" else []
    rcode = {"found": "NOERROR", "empty": "NOERROR", "dropped": None}.get(result, result)
    fields = {"plugin": "cache", "client": "10.0.0.1", "pod": "web-1", "namespace": "shop"}
    fields |= {"transport": "udp", "truncated": False, "replayed": False, "duration": 0.001}
    fields |= {"server": "a", "outside": not name.endswith(DOMAIN), "answers": answers}
    return LoggedQuery(name, type, rcode, time=time, **fields | more)


def walk(name, ends_at=None, time=0.0, **more):
    """As glibc and musl send it: A and AAAA for each step, until a name has an address."""
    queries = []
    for step, full in enumerate([*(f"{name}.{domain}" for domain in PATH), f"{name}."]):
        results = ("found", "empty") if step == ends_at else ("NXDOMAIN",) * 2
        when = time + step / 100
        queries += [
            query(full, x, type, when, **more) for x, type in zip(results, DATA, strict=True)
        ]
        if step == ends_at:
            break
    return queries


def failed(*queries):
    lookups = find_lookups(sorted(queries, key=lambda x: x.time), DOMAIN, [])
    return [lookup.asked for lookup in lookups if not lookup.answer]


def findings(*queries):
    lookups = find_lookups(sorted(queries, key=lambda x: x.time), DOMAIN, [])
    return workloads(lookups, Evidence(0, 0, DOMAIN, [], [], []))


def test_a_walk_is_one_lookup_even_among_others_for_the_same_name():
    walks = [walk("api.example.com", 4, start / 300) for start in range(3)]
    [found] = findings(*(x for each in walks for x in each), *walk("wbe"), *walk("db", 0))
    assert (found["queries"], found["lookups"]) == (42, 5)
    assert found["search_path"]["wasted"] == 32
    wasteful = {"name": "api.example.com", "lookups": 3, "wasted": 24, "write": "api.example.com."}
    assert found["search_path"]["names"] == [wasteful]


@pytest.mark.parametrize(
    ("others", "ndots"),
    [([], 2), (walk("db.data", 1), 2), (walk("db-0.db.data", 1), None), (walk("a.b.c", 0), None)],
)
def test_ndots_is_advised_only_if_no_name_needs_more(others, ndots):
    [found] = findings(*walk("api.example.com", 4), *others)
    assert found["search_path"]["ndots"] == ndots
    assert ("ndots" in found["search_path"]["fix"]) == bool(ndots)
    assert "trailing dot" in found["search_path"]["fix"]


def test_a_retry_that_succeeds_is_one_slow_lookup():
    [found] = findings(
        query("a.example.", "dropped"),
        query("a.example.", "found", time=5),
        query("b.example.", "empty", truncated=True),
        query("b.example.", "found", time=0.01),
        query("b.example.", "empty", "AAAA", time=30),
    )
    assert found["lookups"] == 3
    assert found["slowest"][0] == {"name": "a.example", "seconds": 5.001, "lookups": 1}


def test_many_overlapping_walks_are_told_apart():
    queries = (x for start in range(100) for x in walk("wbe", time=start / 5000))
    assert failed(*queries) == ["wbe"] * 100


def test_an_outage_stays_a_failure_when_the_program_asks_again():
    tries = [query("a.example.", "SERVFAIL", time=when) for when in (0, 0.002, 1, 1.002)]
    assert failed(*tries, query("a.example.", "found", time=2)) == ["a.example."] * 2


def test_a_name_with_enough_dots_is_tried_bare_first():
    name = "a.b.c.d.e.example"
    names = [f"{name}.", *(f"{name}.{domain}" for domain in PATH)]
    assert failed(*(query(x, "NXDOMAIN", time=at / 100) for at, x in enumerate(names))) == [name]


def test_a_success_elsewhere_does_not_hide_a_failure():
    queries = query("db.", "NXDOMAIN"), query("db.example.com.", "found", time=0.01)
    assert failed(*queries) == ["db."]


def test_replicas_and_pods_add_up():
    alias = "pay.shop.svc.cluster.local."
    answers = [f"{alias} 5 IN CNAME api.pay.example.", "api.pay.example. 5 IN A 192.0.2.4"]
    web = {"workload": "Deployment/web", "outside": True, "answers": answers}
    found = findings(
        query(alias, "found", **web),
        query(alias, "found", pod="web-2", client="10.0.0.2", server="b", **web),
        *walk("wbe", pod=None, namespace=None, client="10.0.0.3"),
    )
    assert [(x["workload"], x["pods"], x["lookups"]) for x in found] == [
        ("10.0.0.3", [], 1),
        ("Deployment/web", ["web-1", "web-2"], 2),
    ]


def grouped(*queries):
    """The times of each look-up's queries."""
    lookups = find_lookups(sorted(queries, key=lambda x: x.time), DOMAIN, [])
    return [sorted({x.time for x in lookup.queries}) for lookup in lookups]


def test_a_step_follows_the_walk_that_just_moved_and_not_one_that_ended_earlier():
    earlier, later = walk("db", 0), walk("db", time=1.5)
    assert grouped(*earlier, *later) == [[0], sorted({x.time for x in later})]


def test_a_lone_query_for_a_does_not_shift_the_pairs_after_it():
    name = f"db.{PATH[0]}"
    pairs = [x for time in (1, 2) for x in reversed(walk("db", 0, time))]
    assert grouped(query(name, "found"), *pairs) == [[0], [1], [2]]
    assert grouped(query(name, "found"), query(name, "empty", "AAAA", 0.5)) == [[0, 0.5]]


def test_musl_tries_again_once_and_what_comes_after_that_is_a_new_lookup():
    tries = [query("a.example.", "REFUSED", time=when) for when in (0, 2.5)]
    assert grouped(*tries, query("a.example.", "found", time=5)) == [[0, 2.5], [5]]
