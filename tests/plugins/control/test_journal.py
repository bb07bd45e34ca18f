import asyncio
import http.client
import json
import random
import socket
import time
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime

import dns.exception
import pytest

from corepy import TYPES, make_edns, make_query
from corepy.testing import Harness
from corepy_plugins.control.journal.entries import Exchange, Journal
from corepy_plugins.control.journal.summary import Outcome, Sender
from tests.support.control import call, listed, post
from tests.support.server import eventually


def names(server, parameters=""):
    return [query["name"] for query in listed(server, f"/queries?{parameters}")]


def test_an_entry(server):
    post(server, "/records", record="a.test. 5 IN A 192.0.2.9")
    before = time.time()
    server.ask("A.test", source="127.0.0.5", tcp=True)
    [entry] = listed(server, "/queries")
    assert before - 0.01 <= entry.pop("time") <= time.time()
    assert 0 < entry.pop("duration") < time.time() - before
    assert entry.pop("id") > 0
    assert entry.pop("cause")["code"] == "override"
    assert entry == {
        "client": "127.0.0.5",
        "pod": None,
        "namespace": None,
        "workload": None,
        "name": "a.test.",
        "written": "a.test",
        "type": "A",
        "transport": "tcp",
        "scheme": "dns",
        "rcode": "NOERROR",
        "answers": ["a.test. 5 IN A 192.0.2.9"],
        "truncated": False,
        "plugin": "control",
        "outside": False,
        "faulted": False,
        "replayed": False,
    }


def test_every_repeat_is_there_with_its_own_client(server, replaying):
    clients = [f"127.0.0.{n}" for n in range(1, 21)]
    for client in clients:
        server.ask("example.com", source=client, use_edns=0, payload=1111)
    entries = listed(server, "/queries")
    assert [entry["client"] for entry in entries] == clients
    assert any(entry["replayed"] for entry in entries) == replaying
    assert {entry["answers"][0].split()[-1] for entry in entries} == {"192.0.2.1"}
    assert {entry["plugin"] for entry in entries} <= {"hosts", "cache"}


def test_every_query_of_a_burst_is_there(server):
    packets = [make_query(f"{n % 3}.burst.test", TYPES["A"], id=n).data for n in range(150)]
    post(server, "/records", record="*.burst.test. 60 IN A 192.0.2.9")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        client.connect(("127.0.0.1", server.port))
        for burst in (packets[:2], packets[2:]):  # replays, and others between them
            for packet in burst:
                client.send(packet)
            assert {client.recv(512)[:2] for _ in burst} == {packet[:2] for packet in burst}
    assert sorted(names(server)) == [f"{n}.burst.test." for n in range(3) for _ in range(50)]


def test_dropped_and_refused_queries_are_there_but_not_inner_look_ups(server):
    post(server, "/faults", name="gone.test", drop=True)
    post(server, "/records", record="alias.test. CNAME other.test.")
    with pytest.raises(dns.exception.Timeout):
        server.ask("gone.test", timeout=0.1)
    eventually(lambda: names(server))
    server.ask("chaos.test", rdclass="CH")
    server.ask("alias.test")
    assert [(q["name"], q["rcode"]) for q in listed(server, "/queries")] == [
        ("gone.test.", None),
        ("chaos.test.", "REFUSED"),
        ("alias.test.", "NOERROR"),
    ]


def test_filters(server):
    server.ask("a.test")
    server.ask("b.test", "AAAA", source="127.0.1.1")
    server.ask("a.b.test")
    assert names(server, "name=a.test") == names(server, "name=A.test.") == ["a.test."]
    assert names(server, "name=*.b.test") == ["a.b.test."]
    assert names(server, "type=aaaa") == names(server, "client=127.0.1.0/24") == ["b.test."]
    assert names(server, "client=127.0.0.1&name=b.test") == []
    assert len(names(server, "name=&type=&client=&since=")) == 3
    first = listed(server, "/queries")[0]["time"]
    stamp = datetime.fromtimestamp(first + 2e-6, UTC).isoformat()
    for since in (first, stamp, stamp.replace("+00:00", "Z")):
        assert names(server, f"since={since}") == ["b.test.", "a.b.test."]
    assert (len(names(server, "since=1h")), names(server, "since=1ns")) == (3, [])


@pytest.mark.parametrize(
    "bad", ["name=a..b", "type=X", "client=me", "since=noon", "nmae=a", "after=x"]
)
@pytest.mark.replay("either")
def test_a_bad_filter_is_refused(server, bad):
    status, reply = call(server, "GET", f"/queries?{bad}")
    assert (status, bad.partition("=")[0] in reply["error"]) == (400, True)


def test_it_is_bounded_in_entries_and_in_bytes(serve):
    corefile = ". {\n bind 127.0.0.1\n control CONTROL {\n journal 20\n }\n whoami\n}"
    server = serve(corefile)
    for number in range(25):
        server.ask(f"{number}.test")
    assert names(server) == [f"{number}.test." for number in range(5, 25)]
    post(server, "/records", record="big.test. TXT " + f'"{"x" * 250}" ' * 200)
    for _ in range(10):
        server.ask("big.test", "TXT", tcp=True)
    assert names(server) == ["big.test."] * 3
    assert server.reload(corefile.replace("journal 20", "journal 0"))
    server.ask("a.test")
    assert names(server) == []


def test_a_cursor_misses_no_delayed_query_and_outlasts_a_clearing(server):
    post(server, "/faults", name="slow.test", delay="1m")
    with pytest.raises(dns.exception.Timeout):
        server.ask("slow.test", timeout=0.05)
    server.ask("a.test")
    [first] = listed(server, "/queries")
    call(server, "DELETE", "/queries")
    call(server, "DELETE", "/faults")
    [slow] = eventually(lambda: listed(server, f"/queries?after={first['id']}"))
    assert (slow["name"], slow["id"], slow["faulted"]) == ("slow.test.", first["id"] + 1, True)
    assert slow["time"] < first["time"]
    server.ask("db")
    assert names(server, f"after={slow['id']}") == names(server, "rcode=noerror") == ["db."]
    assert names(server, f"after={slow['id'] + 1}") == names(server, "namespace=shop") == []


async def test_large_replies_fill_it_to_8_mib_and_are_listed_in_pieces(replaying):
    hosts = "".join(f"10.0.0.{n} big.test\n" for n in range(60))
    corefile = f". {{\n control 127.0.0.1:0\n hosts {{\n{hosts}}}\n}}"
    query = make_query("big.test", TYPES["A"], edns=make_edns(4096)).data
    async with Harness(corefile) as server:
        await server.send(query)
        tracemalloc.start()
        try:
            for _ in range(10_000):
                await server.send(query)
            kept = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
        assert kept < 8 << 20

        def listing():
            with closing(http.client.HTTPConnection(*server.plugin("control").address)) as link:
                link.request("GET", "/queries")
                reply = link.getresponse()
                return reply.getheader("Transfer-Encoding"), json.load(reply)

        encoding, entries = await asyncio.to_thread(listing)
    assert encoding == "chunked"
    assert len(entries) == 10_000 if replaying else 4000 < len(entries) < 10_000
    assert {len(entry["answers"]) for entry in entries} == {60}


@pytest.mark.parametrize("loss", ["clear", "shrink", "move"])
async def test_a_replay_is_counted_after_its_tally_has_gone(loss):
    journal, outcome = Journal(), Outcome("a.test.", "A", "NOERROR", None, None, None)
    exchange = Exchange(outcome, "udp", "dns://:53", "hosts", "NOERROR", False, b"", 0)
    summaries = journal.summaries

    def counts(*hosts):
        journal.add([(exchange, (host, 53)) for host in hosts])
        workloads = summaries.namespaces[None].workloads
        return {key[0]: tallies[outcome].count for key, tallies in workloads.items()}

    assert counts(*["10.0.0.2"] * 3, *["10.0.0.1"] * 4) == {"10.0.0.1": 4, "10.0.0.2": 3}
    if loss == "clear":
        journal.clear()
    elif loss == "shrink":
        summaries._shrink(None)
    else:
        for address in ("10.0.0.1", "10.0.0.2"):
            summaries.move(address, Sender(address, "web", "shop", "Pod/web"), 0)
    assert counts(*["10.0.0.1"] * 3, "10.0.0.2") == {"10.0.0.1": 3, "10.0.0.2": 1}


async def test_it_keeps_the_latest_through_batches_and_changes_of_size():
    journal, chance, kept, sent = Journal(), random.Random(0), [], 0
    outcome = Outcome("a.test.", "A", "NOERROR", None, None, None)
    first_id = None
    for _ in range(300):
        if chance.random() < 0.1:
            journal.clear()
            kept = []
        if not sent or chance.random() < 0.3:
            journal.resize(chance.choice([0, 1, 7, 20]))
            kept = kept[len(kept) - min(journal.size, len(kept)) :]
        numbers = range(sent, sent := sent + chance.choice([1, 3, 30]))
        parts = outcome, "udp", "dns://:53", "hosts", "NOERROR", False
        journal.add(
            [(Exchange(*parts, b"%d" % n, n % 2), (f"10.0.0.{n % 9}", 53)) for n in numbers]
        )
        kept = [*kept, *numbers][-journal.size :] if journal.size else []
        if entries := journal.entries():
            first_id = first_id or entries[0].id - kept[0]
            assert journal.entries(after=entries[0].id) == entries[1:]
        found = [(x.id - first_id, x.exchange.sent, x.client.address) for x in entries]
        assert found == [(n, b"%d" % n, f"10.0.0.{n % 9}") for n in kept]
        assert journal._bytes == sum(n % 2 for n in kept)
