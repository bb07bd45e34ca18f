import gc
import socket
import subprocess
import weakref
from types import SimpleNamespace

import dns.flags
import dns.message
import dns.opcode
import dns.query
import dns.rcode
import dns.zone
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepy import Record
from corepy.testing import Harness
from corepy.zone.data import Zone
from tests.support.compare import packaged_coredns
from tests.support.editing import refusal_of, warnings_of
from tests.support.needs import needs
from tests.support.zones import zone_text

ZONE = """$TTL 300
@ SOA ns admin 7 2h 1h 2w 5m
@ NS ns
ns A 10.0.0.53
*.apps TXT "wild"
child NS ns.child
ns.child A 10.0.0.54
$GENERATE 1-5000 host-$ 60 IN TXT number-$
"""
SERVICE = """
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: 10.96.0.7, ports: [{name: http, port: 80}]}
"""


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "db").write_text(ZONE)
    return path


def corefile(rules="to *", others="", reload="0"):
    file = f"file db {{\nreload {reload}\n}}"
    return f"z.test {{\nbind 127.0.0.1\n{file}\ntransfer {{\n{rules}\n}}\n{others}\n}}"


def transferred(port, zone="z.test.", **how):
    return list(dns.query.xfr("127.0.0.1", zone, port=port, lifetime=30, **how))


def test_a_whole_zone_comes_in_several_messages_each_time(serve):
    server = serve(corefile(others="cache\nloadbalance\nminimal"))
    for _ in range(3):
        messages = transferred(server.port)
        assert len(messages) > 1
        assert dns.zone.from_xfr(iter(messages)) == dns.zone.from_text(ZONE, "z.test.")
    server.wait_for_log('Outgoing transfer of 5007 records of zone "z.test." to 127.0.0.1', 3)


@needs("coredns", "dig")
def test_dig_gets_what_coredns_gives(serve, tmp_path):
    def dig(port, kind):
        command = ["dig", "@127.0.0.1", "-p", str(port), "+noall", "+answer", "z.test", kind]
        return sorted(subprocess.check_output(command, text=True).splitlines())

    ours = serve(corefile()).port
    with packaged_coredns(tmp_path, corefile()) as theirs:
        for kind, count in (("AXFR", 5007), ("IXFR=6", 5007), ("IXFR=7", 1)):
            assert len(records := dig(ours, kind)) == count
            assert records == dig(theirs, kind)


def test_the_cluster_zone(serve, tmp_path):
    (tmp_path / "web.yaml").write_text(SERVICE)
    lines = "bind 127.0.0.1\nkubernetes {\nmanifests web.yaml\n}\ntransfer {\nto *\n}"
    server = serve(f"cluster.local {{\n{lines}\n}}")
    zone = dns.zone.from_xfr(iter(transferred(server.port, "cluster.local.")))
    assert zone.find_rdataset("web.shop.svc", "A")[0].address == "10.96.0.7"


@pytest.mark.replay("either")
async def test_who_may_have_which_zone():
    rules = "transfer {\nto *\n}\ntransfer z.test {\nto 127.0.0.2:5300\nto [0:0::1]:5300\n}"
    async with Harness(f". {{\nfile db z.test open.test\n{rules}\n}}") as server:

        async def rcode(zone, client, tcp=True):
            return (await server.ask(zone, "AXFR", client=client, tcp=tcp)).rcode

        for _ in range(3):
            assert await rcode("z.test", "127.0.0.2") == "NOERROR"
            assert await rcode("z.test", "127.0.0.3") == "REFUSED"
        assert await rcode("z.test", "::1") == "NOERROR"
        assert await rcode("open.test", "127.0.0.3") == "NOERROR"
        assert await rcode("open.test", "127.0.0.3", tcp=False) == "REFUSED"
        assert await rcode("ns.open.test", "127.0.0.3") == "REFUSED"


def test_secondaries_are_notified_at_the_start_and_of_a_new_serial(serve, db):
    with socket.socket(type=socket.SOCK_DGRAM) as secondary:
        secondary.bind(("127.0.0.1", 0))
        secondary.settimeout(30)

        def take_notify(rcode):
            data, sender = secondary.recvfrom(512)
            notify = dns.message.from_wire(data)
            assert (notify.opcode(), sender[0]) == (dns.opcode.NOTIFY, "127.0.0.9")
            assert notify.flags & dns.flags.AA
            assert str(notify.question[0]) == "z.test. IN SOA"
            (reply := dns.message.make_response(notify)).set_rcode(rcode)
            secondary.sendto(reply.to_wire(), sender)

        rules = f"to 127.0.0.1:{secondary.getsockname()[1]}\nsource 127.0.0.9"
        server = serve(corefile(rules, reload="10ms"))
        take_notify(dns.rcode.NOERROR)
        db.write_text(ZONE.replace("admin 7", "admin 8"))
        for _ in range(3):
            take_notify(dns.rcode.REFUSED)
            assert " 8 " in server.values("z.test", "SOA")[0]
        server.wait_for_log("it said REFUSED")


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("source 127.0.0.1", "it allows nobody"),
        ("to 10.0.0.0/8", "limit it with acl"),
        ("to ns.example", "not an IP address"),
        ("to *\nsource ::1\nsource ::1", "given twice"),
        ("too *", "did you mean 'to'?"),
    ],
)
def test_refusals(rules, cause):
    assert cause in refusal_of(corefile(rules))


def test_warns_when_there_is_nothing_to_transfer():
    (warning,) = warnings_of(". {\ntransfer {\nto *\n}\nwhoami\n}")
    assert "no plugin here has a zone to transfer" in warning


async def test_a_transfer_that_takes_too_long_ends_in_servfail(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("corepy_plugins.transfer.outgoing.MAX_SECONDS", -1)
    (tmp_path / "big").write_text(zone_text(more="".join(f"n{n} TXT x\n" for n in range(2000))))
    async with Harness(f"z.test {{\nfile {tmp_path}/big\ntransfer {{\nto *\n}}\n}}") as server:
        replies = await server.send(dns.message.make_query("z.test", "AXFR").to_wire(), tcp=True)
    assert [reply[3] & 0xF for reply in replies] == [0, 2]
    assert "was ended: it took over" in caplog.text


@given(st.lists(st.tuples(st.integers(0, 60), st.sampled_from(["add", "delete", "read"]))))
def test_readers_that_share_a_snapshot_each_get_the_zone_of_their_time(steps):
    zone, readers = Zone("z."), []
    zone.add(Record.of_soa("z.", 5, "a.", "b.", 1, 1, 1, 1, 1))
    for number in range(50):
        zone.add(Record.of_address(f"n{number}.z.", 5, "10.0.0.1"))
    for number, step in steps:
        name = f"n{number}.z."
        if step == "read":
            expected = [r for node in zone.nodes.values() for rs in node.values() for r in rs]
            readers.append((next(reader := iter(zone)), reader, expected))
        else:
            zone.put(name, "A", [Record.of_address(name, 5, "10.0.0.2")] * (step == "add"))
    for soa, reader, expected in readers:
        assert sorted([soa, *reader]) == sorted(expected)


@pytest.mark.parametrize(("limit", "ended"), [(1 << 30, 0), (0, 4)])
async def test_old_versions_that_slow_transfers_read_are_bounded(monkeypatch, db, limit, ended):
    monkeypatch.setattr("corepy_plugins.transfer.outgoing.MAX_OLD_BYTES", limit)
    db.write_text(zone_text())
    async with Harness(corefile("to *")) as server:
        transfers, zones = [], weakref.WeakSet()
        for client in ["192.0.2.1"] + ["192.0.2.2"] * 5:
            db.write_text(zone_text(more=f"$GENERATE {len(transfers)}-1000 n$ A 10.0.0.1\n"))
            assert await server.reload()
            zones.add(server.plugin("file").contents("z.test."))
            request = SimpleNamespace(name="z.test.", type="AXFR", transport="tcp")
            request.client, request.fail = client, str
            request.reply = lambda records: SimpleNamespace()
            transfers.append((await server.plugin("transfer").serve(request, None)).more)
        gc.collect()
        assert sum(transfer.has_ended for transfer in transfers) == ended
        assert len(zones) == 6 - ended
        assert not (transfers[0].has_ended or transfers[-1].has_ended)
