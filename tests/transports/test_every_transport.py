"""What holds on tls://, https://, quic:// and grpc:// alike."""

import json
import socket
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import dns.flags
import dns.message
import pytest

from tests.support.encrypted import (
    HOST,
    SCHEMES,
    answers,
    framed,
    query,
    read_message,
    values,
    write_certificate,
)
from tests.support.server import eventually

every_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def add_fault(server, **fault):
    url = f"http://127.0.0.1:{server.ports['CONTROL']}/faults"
    request = urllib.request.Request(
        url, json.dumps(fault).encode(), {"Content-Type": "application/json"}
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def journal(server, name):
    return json.loads(server.get("CONTROL", f"/queries?name={name}")[1])


@every_scheme
def test_replies_equal_those_over_tcp(server, scheme):
    for name, type in [("a.test", "A"), ("big.test", "A"), ("no.small.example", "MX")] * 2:
        with socket.create_connection((HOST, server.port), 20) as plain:
            plain.sendall(framed(query(name, type)))
            assert server.exchange(scheme, query(name, type)) == read_message(plain.makefile("rb"))
    assert answers(server.exchange(scheme, query("big.test", use_edns=0, payload=512))) == 3000


@every_scheme
def test_the_banner_the_log_and_the_metrics_name_it(server, scheme):
    port = server.port_of[scheme]
    server.wait_for_log(f"{scheme}://.:{port} on 127.0.0.1\n")
    server.exchange(scheme, query(f"{scheme}.logged"))
    server.wait_for_log(f'"A IN {scheme}.logged. tcp ')
    label = f"{scheme}://127.0.0.1:{port}"
    assert server.metric("coredns_dns_requests_total", server=label, proto="tcp") >= 1
    assert server.metric("coredns_plugin_enabled", server=label, name="tls") == 1


@every_scheme
def test_faults_strike_and_the_journal_tells(server, scheme):
    add_fault(server, name=f"drop.{scheme}", drop=True)
    add_fault(server, name=f"cut.{scheme}", truncate=True)
    add_fault(server, name=f"slow.{scheme}", delay="200ms")
    assert server.exchange(scheme, query(f"drop.{scheme}"), seconds=0.3) is None
    assert (
        dns.message.from_wire(server.exchange(scheme, query(f"cut.{scheme}"))).flags & dns.flags.TC
    )
    assert server.exchange(scheme, query(f"slow.{scheme}"))
    (dropped,), (cut,), (slow,) = (
        eventually(lambda name=name: journal(server, f"{name}.{scheme}"))
        for name in ("drop", "cut", "slow")
    )
    assert (dropped["rcode"], cut["truncated"], slow["duration"] > 0.19) == (None, True, True)
    assert {(e["scheme"], e["client"]) for e in (dropped, cut, slow)} == {(scheme, "127.0.0.1")}


def test_a_changed_certificate_is_used_for_the_next_connection(start, tmp_path):
    server = start()
    (tmp_path / "new").mkdir()
    write_certificate(tmp_path / "new")
    (tmp_path / "new/cert.pem").replace(tmp_path / "cert.pem")
    for scheme in SCHEMES:
        assert server.exchange(scheme, query()), "the key is still the old one"
    server.wait_for_log("the previous certificate stays in use", len(SCHEMES))
    assert server.log.count("the previous certificate stays in use") == len(SCHEMES)
    (tmp_path / "new/key.pem").replace(tmp_path / "key.pem")
    with pytest.raises(ssl.SSLCertVerificationError):
        server.connect("tls")
    (tmp_path / "new/ca.pem").replace(tmp_path / "ca.pem")
    for scheme in SCHEMES:
        assert values(server.exchange(scheme, query())) == ["192.0.2.1"]


def test_reloads_add_change_and_remove_listeners(start):
    server = start(schemes=["https"])
    answer = 'template IN A b.example {\n answer "b.example 5 A 192.0.2.2"\n }'
    with server.http2() as old:
        assert values(old.response(old.post(query()))[1]) == ["192.0.2.1"]
        assert server.reload(server.text(answer + "\n timeouts {\n idle 1m\n }"))
        assert values(old.response(old.post(query("b.example")))[1]) == ["192.0.2.2"]
        assert not server.reload(server.text(tls="tls hosts key.pem"))
        for scheme in SCHEMES:
            assert values(server.exchange(scheme, query("b.example"))) == ["192.0.2.2"]
        server.port_of["tls"] = server.port_of["https"]
        assert server.reload(server.text(schemes=["tls"]))
        while old.read():
            pass
        assert old.goaway == 0
    assert values(server.exchange("tls", query())) == ["192.0.2.1"]
    with pytest.raises(ConnectionRefusedError):
        server.connect("grpc")


def test_queries_that_are_running_are_answered_before_the_exit(start, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import asyncio, corepy\n"
        "class Slow(corepy.Plugin):\n"
        "    name = 'slow'\n"
        "    async def serve(self, request, next):\n"
        "        self.log.info('holding one')\n"
        "        while not self.block.host.draining:\n"
        "            request.extend_deadline(0.05)\n"
        "            await asyncio.sleep(0.05)\n"
        "        await asyncio.sleep(0.2)\n"
        "        return await next(request)\n"
    )
    server = start("python slow.py\n slow")
    with ThreadPoolExecutor(len(SCHEMES)) as pool:
        replies = [pool.submit(server.exchange, scheme, query("big.test")) for scheme in SCHEMES]
        server.wait_for_log("holding one", len(SCHEMES))
        assert server.stop() == 0
        assert [answers(reply.result()) for reply in replies] == [3000] * len(SCHEMES)
