"""Sockets: their reuse, their end, and TLS."""

import asyncio
import ssl
import threading
from pathlib import Path

import pytest
import trustme

from corepy.testing import Harness
from tests.support.forwarding import counted, forward, soon


def ports(server):
    return {asked.peer[1] for asked in server.asked()}


async def test_a_connection_is_reused_also_after_a_reload(upstream):
    server = upstream()
    async with Harness(forward(server, options="force_tcp")) as corepy:
        await corepy.ask("a.test")
        assert await corepy.reload()
        await corepy.ask("b.test")
        assert len(ports(server)) == 1
        for outcome in ("hits", "misses"):
            name = f"coredns_proxy_conn_cache_{outcome}_total"
            assert counted(name, "forward", str(server), "tcp") == 1
        assert await corepy.reload(forward(upstream()))
        await soon(lambda: not server.connections, 5)


async def test_expire_closes_an_idle_connection(upstream):
    server = upstream()
    async with Harness(forward(server, options="expire 50ms")) as corepy:
        assert (await corepy.ask("a.test", tcp=True)).values == ["192.0.2.1"]
        await soon(lambda: not server.connections, 5)
    assert [asked.transport for asked in server.queries] == ["tcp"]


async def test_max_age_ends_a_busy_connection(upstream):
    server = upstream()
    async with Harness(forward(server, options="expire 200ms; max_age 200ms")) as corepy:
        async with asyncio.timeout(15):
            while len(ports(server)) < 2:
                assert (await corepy.ask("a.test", tcp=True)).values == ["192.0.2.1"]


async def test_max_idle_conns(upstream):
    together = threading.Barrier(5)
    server = upstream(lambda asked: (together.wait(15), asked.reply())[1])
    async with Harness(forward(server, options="max_idle_conns 2")) as corepy:
        await asyncio.gather(*(corepy.ask(f"{n}.test", tcp=True) for n in range(5)))
        await soon(lambda: len(server.connections) == 2, 5)


@pytest.mark.replay("either")
async def test_a_burst_shares_a_bounded_number_of_connections(upstream):
    server = upstream(lambda asked: asked.reply(f"192.0.2.{asked.name.split('.')[0]}"))
    async with Harness(forward(server, options="force_tcp; read_timeout 15s")) as corepy:
        replies = await asyncio.gather(*(corepy.ask(f"{n}.test") for n in range(200)))
    assert [reply.values for reply in replies] == [[f"192.0.2.{n}"] for n in range(200)]
    assert len(ports(server)) == 64


async def test_a_kept_connection_that_the_upstream_closes_costs_no_attempt(upstream):
    server = upstream(lambda asked: asked.hang_up() if len(server.queries) == 2 else asked.reply())
    async with Harness(forward(server, options="force_tcp; max_connect_attempts 1")) as corepy:
        assert [(await corepy.ask("a.test")).rcode for _ in range(2)] == ["NOERROR"] * 2
    assert [asked.type for asked in server.queries] == ["A"] * 3


@pytest.mark.skipif(not Path("/proc/self/net/udp").exists(), reason="needs /proc")
async def test_udp_sockets_close_when_idle_and_at_the_end(upstream):
    server = upstream()

    def sockets():
        rows = Path("/proc/self/net/udp").read_text().splitlines()
        return sum(row.split()[2].endswith(f":{server.port:04X}") for row in rows)

    async with Harness(forward(server, options="expire 50ms")) as corepy:
        await corepy.ask("a.test")
        await soon(lambda: sockets() == 0)
        await corepy.reload(forward(server))
        await corepy.ask("a.test")
        assert sockets() >= 1
    assert sockets() == 0


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """ca.pem, other.pem and client.pem, in the current folder."""
    monkeypatch.chdir(tmp_path)
    ca = trustme.CA()
    ca.cert_pem.write_to_path("ca.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path("client.pem")
    return ca


def serving(ca, *names):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(*names).configure_cert(context)
    return context


@pytest.mark.parametrize(
    ("certified", "host", "options", "error"),
    [
        ("dns.test", "127.0.0.1", "tls ca.pem; tls_servername dns.test", None),
        ("dns.test", "127.0.0.1%dns.test", "tls ca.pem", None),
        ("127.0.0.1", "127.0.0.1", "tls ca.pem", None),
        ("dns.test", "127.0.0.1", "tls ca.pem", "IP address mismatch"),
        ("dns.test", "127.0.0.1%evil.test", "tls ca.pem", "Hostname mismatch"),
        ("dns.test", "127.0.0.1%dns.test", "tls other.pem", "failed to verify certificate"),
        ("dns.test", "127.0.0.1%dns.test", "", "failed to verify certificate"),
    ],
)
@pytest.mark.replay("either")
async def test_certificates_are_verified(
    upstream, authority, caplog, certified, host, options, error
):
    server = upstream(tls=serving(authority, certified))
    corefile = forward(f"tls://{host}:{server.port}", options=options, plugins="errors")
    async with Harness(corefile) as corepy:
        reply = await corepy.ask("a.test")
    if error:
        assert (reply.rcode, server.queries) == ("SERVFAIL", [])
        assert error in caplog.text
    else:
        assert (reply.values, server.asked()[0].transport) == (["192.0.2.1"], "tls")


async def test_the_systems_authorities_are_the_default(upstream, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    async with Harness(forward(f"tls://{upstream(tls=serving(authority, '127.0.0.1'))}")) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.1"]


def test_client_certificates_and_a_new_authority_at_a_reload(serve, upstream, authority):
    context = serving(authority, "127.0.0.1")
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    address = f"tls://{upstream(tls=context)}"
    corepy = serve(forward(address, options="tls ca.pem", plugins="bind 127.0.0.1"))
    assert corepy.rcode("a.test") == "SERVFAIL"
    options = "tls client.pem client.pem ca.pem"
    assert corepy.reload(forward(address, options=options, plugins="bind 127.0.0.1"))
    assert corepy.values("a.test") == ["192.0.2.1"]
    Path("other.pem").replace("ca.pem")
    assert corepy.reload()
    assert corepy.rcode("a.test") == "SERVFAIL"
    assert "Traceback" not in corepy.log
