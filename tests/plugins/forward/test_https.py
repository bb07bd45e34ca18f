"""Upstreams that speak DNS over HTTPS: unbound over HTTP/2, and aiohttp over HTTP/1.1."""

import asyncio
import socket
import ssl
import subprocess
import sys
from base64 import urlsafe_b64decode
from contextlib import asynccontextmanager

import dns.message
import dns.rrset
import pytest
import trustme
from aiohttp import web

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.forwarding import counted, forward
from tests.support.needs import require
from tests.support.server import eventually, free_port

TRUST = "tls ca.pem; tls_servername dns.test"
UNBOUND = """server:
    interface: 127.0.0.1@{port}
    https-port: {port}
    http-endpoint: {path}
    http-max-streams: 7
    tls-service-key: server.pem
    tls-service-pem: server.pem
    username: ""
    chroot: ""
    directory: "."
    pidfile: ""
    use-syslog: no
    module-config: iterator
    local-zone: . refuse
    local-zone: test. redirect
    local-data: "test. 60 IN A 192.0.2.1"
"""


@pytest.fixture(autouse=True)
def certificates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (ca := trustme.CA()).cert_pem.write_to_path("ca.pem")
    ca.issue_cert("dns.test").private_key_and_cert_chain_pem.write_to_path("server.pem")


@pytest.fixture
def unbound(tmp_path):
    """`unbound()` starts it, or starts it again, and gives its address."""
    require("unbound")
    port, running = free_port(), []

    def stop():
        for process in running:
            process.terminate()
            process.wait()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start(path="/dns-query"):
        stop()
        records = "".join(f'local-data: "test. TXT {n:0200}"\n' for n in range(200))
        (tmp_path / "unbound.conf").write_text(UNBOUND.format(port=port, path=path) + records)
        running.append(subprocess.Popen(["unbound", "-d", "-c", "unbound.conf"]))
        eventually(is_listening)
        return f"127.0.0.1:{port}"

    yield start
    stop()


def connections(address):
    return counted("coredns_proxy_conn_cache_misses_total", "forward", address, "https")


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.replay("either")
async def test_queries_share_one_http2_connection(unbound, method):
    address = unbound()
    options = f"{TRUST}; doh_method {method}; read_timeout 20s"
    async with Harness(forward(f"https://{address}", options=options)) as corepy:
        replies = await asyncio.gather(*(corepy.ask(f"N{n}.test") for n in range(50)))
        assert [r.answer for r in replies] == [[f"N{n}.test. 60 IN A 192.0.2.1"] for n in range(50)]
        for _ in range(3):  # more than HTTP/2's first window
            assert len((await corepy.ask("test", "TXT", tcp=True)).values) == 200
        assert "tc" in (await corepy.ask("test", "TXT")).flags
    assert connections(address) == 1


@pytest.mark.replay("either")
async def test_a_restart_costs_no_query_and_an_http_error_is_named(unbound, caplog):
    options = f"{TRUST}; max_connect_attempts 1; read_timeout 20s"
    async with Harness(forward(f"https://{unbound()}", options=options, plugins="errors")) as c:
        assert (await c.ask("a.test")).values == ["192.0.2.1"]
        unbound()
        assert (await c.ask("b.test")).values == ["192.0.2.1"]
        unbound("/elsewhere")
        assert (await c.ask("c.test")).rcode == "SERVFAIL"
    assert "HTTP status 404" in caplog.text


@asynccontextmanager
async def http1_server(respond):
    """`respond(request, reply)` gets the right DNS reply, and makes the HTTP response."""

    async def handle(request):
        wire = await request.read() or urlsafe_b64decode(request.query["dns"] + "==")
        reply = dns.message.make_response(dns.message.from_wire(wire))
        reply.answer.append(dns.rrset.from_text(reply.question[0].name, 5, "IN", "A", "192.0.2.1"))
        return await respond(request, reply.to_wire())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    await (runner := web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port(), ssl_context=context).start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        await runner.cleanup()


@pytest.mark.parametrize(("method", "closes"), [("GET", False), ("POST", False), ("POST", True)])
@pytest.mark.replay("either")
async def test_a_server_without_http2(method, closes):
    seen = set()

    async def respond(request, reply):
        seen.add((request.method, request.path, request.url.host, reply[:2]))
        response = web.Response(body=reply)
        if closes:
            response.force_close()
        return response

    async with http1_server(respond) as address:
        options = f"{TRUST}; doh_method {method}; max_connect_attempts 1; read_timeout 20s"
        async with Harness(forward(f"https://{address}", options=options)) as corepy:
            replies = await asyncio.gather(*(corepy.ask(f"{n}.test") for n in range(5)))
            replies.append(await corepy.ask("a.test"))
    assert [reply.values for reply in replies] == [["192.0.2.1"]] * 6
    assert seen == {(method, "/dns-query", "dns.test", b"\0\0")}
    assert connections(address) == (6 if closes else 1)


@pytest.mark.parametrize(
    ("body", "options", "error"),
    [
        (b"<html>Sign in first</html>", TRUST, "bad reply"),
        (b"", TRUST, "bad reply"),
        (bytes(70_000), TRUST, "larger than 65535 bytes"),
        (None, f"{TRUST}; read_timeout 100ms", "i/o timeout"),
        (b"", "tls ca.pem", "IP address mismatch"),
    ],
    ids=["html", "empty", "large", "silent", "certificate"],
)
@pytest.mark.replay("either")
async def test_a_bad_server_is_named_and_failed_over(upstream, caplog, body, options, error):
    async def respond(request, reply):
        await asyncio.sleep(60 if body is None else 0)
        return web.Response(body=body)

    async with http1_server(respond) as address:
        alone = forward(f"https://{address}", options=options, plugins="errors")
        async with Harness(alone) as c:
            assert (await c.ask("a.test")).rcode == "SERVFAIL"
            assert error in caplog.text
            both = forward(
                f"https://{address}", upstream(), options=f"{options}; policy sequential"
            )
            assert await c.reload(both)
            assert (await c.ask("a.test")).values == ["192.0.2.1"]


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h2", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[https\]'"):
        load_configuration("Corefile", forward("https://10.0.0.1"))


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_corepy_itself_as_the_upstream(serve, method):
    port = free_port()
    body = "bind 127.0.0.1\n tls server.pem server.pem\n whoami"
    serve(f"https://.:{port} {{\n {body}\n}}", wait=False).wait_for_log("corepy-", seconds=60)
    options = f"{TRUST}; doh_method {method}; max_connect_attempts 1; read_timeout 20s"
    async with Harness(forward(f"https://127.0.0.1:{port}", options=options)) as corepy:
        replies = await asyncio.gather(*(corepy.ask(f"{n}.test") for n in range(250)))
    assert [r.additional[0] for r in replies] == [f"{n}.test. 0 IN A 127.0.0.1" for n in range(250)]
