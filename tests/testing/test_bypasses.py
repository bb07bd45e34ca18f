"""Under `patch_resolver`, each way around a rule finds that it holds, or fails the block."""

import _socket
import asyncio
import os
import socket
import sys
import urllib.request
from contextlib import contextmanager, suppress
from socket import gethostbyname as imported_earlier

import pytest
import requests
import uvloop
from dns import asyncresolver, message, query, resolver

from corepy.testing import BypassError, DnsServer
from tests.steering.machine import serve_web

OTHER_SERVER = "127.0.0.77"


@pytest.fixture(scope="module")
def dns():
    with DnsServer() as server:
        server.add_record("app.test A 127.0.0.2")
        yield server


@contextmanager
def web(host):
    with serve_web(host, 0) as server:
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize("proxy_host", ["127.0.0.1", "localhost"])
def test_a_proxy(dns, monkeypatch, proxy_host):
    with web("127.0.0.1") as proxy_port, web("127.0.0.2") as port:
        proxy, url = f"http://{proxy_host}:{proxy_port}", f"http://app.test:{port}/"
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "other.test")
        opener, before = urllib.request.build_opener(), dict(os.environ)
        assert requests.get(url).text == "127.0.0.1"
        with dns.patch_resolver():
            assert requests.get(url).text == opener.open(url).read().decode() == "127.0.0.2"
        assert dict(os.environ) == before
        with (
            pytest.raises(BypassError, match="the proxy of http_proxy"),
            dns.patch_resolver(),
            suppress(Exception),
        ):
            requests.get(url, proxies={"http": proxy})


def test_the_hosts_file_counts_only_where_no_rule_does(dns, tmp_path, monkeypatch):
    (hosts := tmp_path / "hosts").write_text("192.0.2.1 app.test db.test\n")
    monkeypatch.setattr("corepy.control.machine.HOSTS", hosts)
    with dns.patch_resolver(timeout=0.5):
        assert socket.gethostbyname("app.test") == "127.0.0.2"
        for effect in ({"rcode": "NXDOMAIN"}, {"drop": True}):
            with dns.fault("db.test", **effect), pytest.raises(socket.gaierror):
                socket.gethostbyname("db.test")
    with dns.patch_resolver(), dns.fault("db.test", delay="10ms"):
        assert socket.gethostbyname("db.test") == "192.0.2.1"
        assert socket.gethostbyaddr("192.0.2.1")[0] == "app.test"
        with dns.add_record("1.2.0.192.in-addr.arpa PTR other.test"):
            assert socket.gethostbyaddr("192.0.2.1")[0] == "other.test"


def test_dnspython(dns):
    plain, waiting = resolver.Resolver(configure=False), asyncresolver.Resolver(configure=False)
    plain.nameservers, waiting.nameservers = [OTHER_SERVER], [f"https://{OTHER_SERVER}/dns-query"]
    question = message.make_query("app.test", "A")
    with dns.patch_resolver():
        assert plain.resolve("app.test")[0].address == "127.0.0.2"
        assert asyncio.run(waiting.resolve("app.test"))[0].address == "127.0.0.2"
        assert query.tcp(question, OTHER_SERVER, 5).answer[0][0].address == "127.0.0.2"
    with pytest.raises(BypassError, match=f"name server {OTHER_SERVER}"), dns.patch_resolver():
        query.udp(question, OTHER_SERVER, 1)


def test_uvloops_other_ways_to_name_a_host(dns):
    async def addresses():
        loop, there = asyncio.get_running_loop(), ("app.test", 0)
        server = await loop.create_server(asyncio.Protocol, *there)
        there = "app.test", server.sockets[0].getsockname()[1]
        udp, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=there)
        with socket.socket() as sock:
            sock.setblocking(False)
            await loop.sock_connect(sock, there)
            found = {sock.getpeername()[0], udp.get_extra_info("peername")[0]}
        udp.close(), server.close()
        return found

    with dns.patch_resolver():
        assert uvloop.run(addresses()) == {"127.0.0.2"}


def test_a_function_that_was_imported_earlier_or_meanwhile(dns, monkeypatch):
    original = socket.gethostbyname
    monkeypatch.setitem(sys.modules, "late", late := type(sys)("late"))
    with dns.patch_resolver():
        late.gethostbyname = socket.gethostbyname
        assert imported_earlier("app.test") == "127.0.0.2"
    assert late.gethostbyname is imported_earlier is original


@pytest.mark.parametrize(
    "look_up",
    [
        lambda kept=socket.gethostbyname: kept("app.test"),
        lambda kept=socket.gethostbyaddr: kept("127.0.0.2"),
        lambda kept=_socket.getaddrinfo: kept("app.test", 80),
    ],
)
def test_a_reference_that_cannot_be_replaced_fails_even_if_that_is_caught(dns, look_up):
    with (
        pytest.raises(BypassError, match="the machine's resolver"),
        dns.patch_resolver(),
        suppress(Exception),
    ):
        look_up()
