"""Real clients under `patch_resolver`."""

import asyncio
import socket
import time
from socket import getaddrinfo as imported_earlier

import aiodns
import aiohttp
import pytest
import requests
import uvloop

from corepy.testing import ControlClient
from tests.steering.machine import serve_web


@pytest.fixture
def port():
    """Of web servers on 127.0.0.2 and 127.0.0.3, which answer with their address."""
    first = serve_web("127.0.0.2", 0)
    with first, serve_web("127.0.0.3", first.server_address[1]) as second:
        yield first.server_address[1]
        first.shutdown(), second.shutdown()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url).text


def with_aiohttp(run, resolver):
    async def get(url):
        connector = aiohttp.TCPConnector(resolver=resolver())
        async with aiohttp.ClientSession(connector=connector) as session, session.get(url) as reply:
            return await reply.text()

    return lambda url: run(get(url))


CLIENTS = {
    "requests": with_requests,
    "aiohttp": with_aiohttp(asyncio.run, lambda: None),
    "aiohttp-threaded": with_aiohttp(asyncio.run, aiohttp.ThreadedResolver),
    "aiohttp-uvloop": with_aiohttp(uvloop.run, aiohttp.ThreadedResolver),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_an_outage_a_failover_and_a_delay(dns, port, client):
    get, url = CLIENTS[client], f"http://app.test:{port}/"
    with dns.patch_resolver():
        with dns.add_record("app.test A 127.0.0.2"):
            assert get(url) == "127.0.0.2"
            with dns.fault("app.*", rcode="SERVFAIL"), pytest.raises(OSError, match=r"app\.test"):
                get(url)
        with dns.add_record("app.test A 127.0.0.3"), dns.fault("app.*", delay=0.2):
            began = time.monotonic()
            assert get(url) == "127.0.0.3"
            assert time.monotonic() - began >= 0.19


def test_the_kin_of_getaddrinfo(dns, port):
    dns.add_record("www.test CNAME a.test", "a.test A 127.0.0.2", "a.test AAAA 2001:db8::1")
    dns.add_record("9.2.0.192.in-addr.arpa PTR a.test", "xn--caf-dma.test A 192.0.2.3")
    originals = socket.gethostbyname, socket.socket.connect, uvloop.Loop.getaddrinfo
    with dns.patch_resolver():
        infos = imported_earlier(
            b"WWW.test", 80, type=socket.SOCK_STREAM, flags=socket.AI_CANONNAME
        )
        assert [x[3:] for x in infos] == [
            ("a.test", ("127.0.0.2", 80)),
            ("", ("2001:db8::1", 80, 0, 0)),
        ]
        assert socket.gethostbyname_ex("www.test.") == ("a.test", ["www.test"], ["127.0.0.2"])
        assert socket.gethostbyname("café.test") == "192.0.2.3"
        assert socket.getfqdn("192.0.2.9") == "a.test"
        assert socket.getnameinfo(("192.0.2.9", 80), socket.NI_NUMERICSERV) == ("a.test", "80")
        with pytest.raises(socket.herror):
            socket.gethostbyaddr("192.0.2.10")
        with socket.socket() as sock:
            sock.connect(("a.test", port))
            assert sock.getpeername() == ("127.0.0.2", port)
        dns.clear_queries()
        for host in ("localhost", "127.1", None):
            assert socket.getaddrinfo(host, 80, socket.AF_INET)[0][4] == ("127.0.0.1", 80)
        assert dns.queries() == []
    assert originals == (socket.gethostbyname, socket.socket.connect, uvloop.Loop.getaddrinfo)


def test_each_effect_shows_as_in_the_c_library(dns):
    dns.add_record("a.test A 192.0.2.1")

    def outcome(**effect):
        with dns.fault("a.test", **effect), dns.patch_resolver(timeout=0.5):
            try:
                return socket.gethostbyname("a.test")
            except socket.gaierror as error:
                return error.errno

    assert outcome(rcode="NXDOMAIN") == socket.EAI_NONAME
    assert outcome(rcode="REFUSED") == outcome(drop=True) == socket.EAI_AGAIN
    assert outcome(drop=True, count=1) == socket.EAI_AGAIN  # the retry is part of the look-up
    assert outcome(truncate=True) == outcome(drop=True, probability=0.5, seed=1) == "192.0.2.1"


def test_uvloop_connects_by_name(dns, port):
    async def peer():
        _, writer = await asyncio.open_connection("a.test", port)
        writer.close()
        return writer.get_extra_info("peername")

    with dns.add_record("a.test A 127.0.0.9", "a.test A 127.0.0.3"), dns.patch_resolver():
        assert uvloop.run(peer()) == ("127.0.0.3", port)


async def test_an_earlier_resolver_of_aiodns_is_redirected_uncached_and_put_back(start_corepy):
    first, second = start_corepy(), start_corepy()
    first.add_record("a.test 300 A 192.0.2.1")

    async def address():
        return (await resolver.query_dns("a.test", "A")).answer[0].data.addr

    async with aiodns.DNSResolver([first.address]) as resolver:
        assert await address() == "192.0.2.1"
        with second.patch_resolver():
            for expected in ("192.0.2.2", "192.0.2.3"):
                with second.add_record(f"a.test 300 A {expected}"):
                    assert await asyncio.gather(address(), address()) == [expected] * 2
            with first.patch_resolver():
                assert await address() == "192.0.2.1"
        assert await address() == "192.0.2.1"


def test_the_client_follows_corepy_control_and_has_the_new_fields(dns, monkeypatch):
    monkeypatch.setenv("COREPY_CONTROL", f"http://{dns.control_address}")
    ControlClient().fault(rcode="REFUSED", except_="*.test")
    assert [dns.ask(name).rcode for name in ("a.test", "a.example")] == ["NXDOMAIN", "REFUSED"]
    [query] = dns.queries(rcode="REFUSED")
    assert (query.name, query.faulted) == ("a.example.", True)
    assert dns.queries(after={query.server: query.id - 1}) == [query]
