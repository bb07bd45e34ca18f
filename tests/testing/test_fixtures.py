import socket
import subprocess
import sys

import pytest
from dns import asyncresolver, resolver

from corepy import Plugin
from corepy.testing import DnsServer, Harness, StartError
from tests.support.server import eventually


def pointed_at(server, module):
    stub = module.Resolver(configure=False)
    stub.nameservers, stub.port = [server.host], server.port
    return stub


def test_sync(dns):
    dns.add_record("db.example.com. 5 IN A 192.0.2.9")
    stub = pointed_at(dns, resolver)
    with dns.fault("db.*", rcode="SERVFAIL"), pytest.raises(resolver.NoNameservers):
        stub.resolve("db.example.com.")
    assert stub.resolve("db.example.com.")[0].address == "192.0.2.9"
    assert [query.rcode for query in dns.queries()] == ["SERVFAIL", "NOERROR"]


async def test_async(dns):
    dns.add_record("db.example.com. 5 IN A 192.0.2.9")
    async with dns.fault("db.*", truncate=True):
        found = await pointed_at(dns, asyncresolver).resolve("db.example.com.")
    assert found[0].address == "192.0.2.9"
    assert [(q.transport, q.truncated) for q in dns.queries()] == [("udp", True), ("tcp", False)]
    assert dns.faults() == []


@pytest.mark.parametrize("dns_corefile", [".:1053 {\n whoami\n}", ".\nwhoami"])
def test_a_corefile_of_ones_own(dns):
    assert dns.port != 1053
    assert dns.ask("a.test").additional[0] == "a.test. 0 IN A 127.0.0.1"


def test_a_clusters_corefile_moves_to_loopback_and_a_free_port(start_corepy, tmp_path):
    (tmp_path / "dns.py").write_text("raise SystemExit('this must not hide dnspython')")
    (tmp_path / "hosts").write_text("192.0.2.1 a.corp\n")
    corefile = """
        .:53 {
            log
            control :8153 {
                token_file /no/such/file
                journal 2
            }
            whoami
        }
        corp:53 {
            hosts hosts
        }"""
    dns = start_corepy(corefile, folder=tmp_path)
    assert dns.ask("a.corp").values == ["192.0.2.1"]
    with dns.add_record("a.corp. MX 1 b.corp.", "b.test. A 192.0.2.3"):
        assert dns.ask("a.corp", "MX").values == ["1 b.corp."]
        assert dns.ask("b.test").values == ["192.0.2.3"]
    assert [query.name for query in dns.queries()] == ["a.corp.", "b.test."]
    assert dns.host == "127.0.0.1"
    eventually(lambda: "b.test." in dns.log)
    dns.close()
    assert "b.test." in dns.log


def test_a_bad_corefile_says_why():
    with pytest.raises(StartError, match=r"^Corefile:2: unknown directive 'cahce'; did you mean"):
        DnsServer(". {\n cahce\n}")


def test_the_server_ends_with_a_test_run_that_is_killed():
    script = (
        "import os, corepy.testing as t; s = t.DnsServer(); print(s.port, flush=1); os._exit(9)"
    )
    port = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)

    def refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port))

    eventually(refused)


def test_an_unrelated_run_is_left_alone(tmp_path):
    (tmp_path / "test_other.py").write_text("""
import sys, pytest

@pytest.fixture
def dns():
    return "mine"

def test_other(dns, request):
    assert dns == "mine"
    plugin = request.config.pluginmanager.get_plugin("corepy")
    hooks = request.config.pluginmanager.get_hookcallers(plugin)
    assert [hook.name for hook in hooks] == ["pytest_addoption"]
    assert not {"start_corepy", "dns_corefile"} & set(request.fixturenames)
    heavy = {"corepy", "corepy_plugins", "aiohttp", "dns", "dnslib", "msgspec", "uvloop"}
    assert not heavy & set(sys.modules)
""")
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed in" in done.stdout, done.stdout


@pytest.mark.parametrize("behind_cache", [False, True])
async def test_one_plugin_alone_opens_no_socket(monkeypatch, behind_cache):
    class Shorten(Plugin):
        name, backend = "shorten", behind_cache

        async def serve(self, request, next):
            response = await next(request)
            for record in response.answer:
                record.ttl = 1
            return response

    monkeypatch.setattr(socket.socket, "bind", None)
    async with Harness.for_plugin(Shorten, upstream=["A.test. 60 A 192.0.2.1"]) as server:
        assert (await server.ask("a.test")).answer == ["a.test. 1 IN A 192.0.2.1"]
        assert (await server.ask("a.test", "TXT")).rcode == "NOERROR"
        assert (await server.ask("b.test")).rcode == "NXDOMAIN"
