import asyncio
import base64
import contextlib
import json
import ssl
import subprocess
import urllib.request

import pytest
import trustme

from corepy.testing import Harness
from tests.support.compare import packaged_coredns, reply_of
from tests.support.editing import refusal_of, warnings_of
from tests.support.needs import needs, require
from tests.support.server import eventually, free_port

OWNER = '"heritage=external-dns,external-dns/owner=default"'
VALUES = {
    # As external-dns writes them: under a random label, which targetstrip takes off again.
    "web/1a2b3c4d": {"host": "10.0.0.1", "text": OWNER, "targetstrip": 1},
    "web/5e6f7a8b": {"host": "10.0.0.2", "ttl": 60, "targetstrip": 1},
    "web/9c0d1e2f": {"host": "fd00::1", "targetstrip": 1},
    "a-web/0f0f0f0f": {"text": OWNER, "targetstrip": 1},
    "shop/11223344": {"host": "web.z.test", "targetstrip": 1},
    "cloud/55667788": {"host": "lb.example", "targetstrip": 1},
    "dns/apex/x1": {"host": "10.0.0.9"},
    "dns/ns/ns1": {"host": "10.0.0.53"},
    "alias": {"Host": "shop.z.test.", "TTL": 5, "group": None},
    "dangling": {"host": "none.z.test"},
    "loop/a": {"host": "loop.z.test"},
    "ping": {"host": "pong.z.test"},
    "pong": {"host": "ping.z.test"},
    "srv/east/a": {"host": "10.0.1.1", "port": 80, "weight": 30},
    "srv/east/b": {"host": "10.0.1.2", "port": 81, "weight": 10},
    "srv/west/a": {"host": "web.z.test", "port": 82, "priority": 20},
    "srv/west/b": {"host": "lb.example", "port": 83, "priority": 20},
    "mail/a": {"host": "10.0.2.1", "mail": True, "priority": 5},
    "mail/b": {"host": "web.z.test", "mail": True},
    "team/a": {"host": "10.0.3.1", "group": "blue"},
    "team/deep/b": {"host": "10.0.3.2", "group": "green"},
    "team/deep/c": {"host": "10.0.3.3", "group": "blue"},
    "long": {"text": "x" * 300},
}


class Etcd:
    def __init__(self, url, tls=None):
        self.url, self.token = url, ""
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        self._opener = urllib.request.build_opener(*handlers)

    def call(self, method, **fields):
        headers = {"Authorization": self.token} if self.token else {}
        post = urllib.request.Request(
            f"{self.url}/v3/{method}", json.dumps(fields).encode(), headers
        )
        with self._opener.open(post, timeout=20) as reply:
            return json.load(reply)

    def put(self, key, value, **more):
        text = value if isinstance(value, str) else json.dumps(value)
        key, value = (base64.b64encode(each.encode()).decode() for each in (key, text))
        self.call("kv/put", key=key, value=value, **more)

    def is_up(self):
        with contextlib.suppress(OSError):
            return self.call("kv/range", key="AA==")


@contextlib.contextmanager
def running_etcd(folder, *flags, tls=None):
    require("etcd")
    url, peer = (
        f"http{'s' * bool(tls)}://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
    )
    command = ["etcd", "--data-dir", folder / "etcd", f"--initial-cluster=default={peer}", *flags]
    command += [f"--{what}-client-urls={url}" for what in ("listen", "advertise")]
    command += [f"--{what}-peer-urls={peer}" for what in ("listen", "initial-advertise")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually((etcd := Etcd(url, tls)).is_up, 60)
            yield etcd
        finally:
            process.kill()


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as running:
        for key, value in VALUES.items():
            running.put(f"/skydns/test/z/{key}", value)
        running.put("/skydns/arpa/in-addr/10/0/0/1", {"host": "web.z.test"})
        yield running


def corefile(endpoints, options="", others=""):
    directive = f"etcd z.test 10.0.0.0/24 {{\nendpoint {endpoints}\n{options}\n}}"
    hosts = "hosts /dev/null example {\n10.9.0.1 lb.example\nfd00::9 lb.example\n}"
    return f". {{\nbind 127.0.0.1\n{directive}\n{hosts}\n{others}\n}}"


@needs("coredns")
def test_replies_as_coredns_does(etcd, serve, tmp_path):
    def reply(port, question):
        rcode, flags, *sections = reply_of(port, question, use_edns=0)
        return rcode, flags, [[r.partition(" hostmaster.")[0] for r in s] for s in sections]

    names = """web WEB 1a2b3c4d.web a-web shop cloud alias dangling loop ping srv east.srv a.*.srv
        a.any.srv x.*.srv mail team deep.team long none x.web.none"""
    kinds = ("A", "AAAA", "CNAME", "SRV", "MX", "SOA", "NS", "CAA")
    questions = [f"{name}.z.test {kind}" for name in names.split() for kind in kinds]
    questions += [f"z.test {kind}" for kind in ("A", "AAAA", "NS", "SOA", "CAA")]
    questions += [f"{name}.z.test TXT" for name in ("long", "none")]
    questions += [f"{number}.0.0.10.in-addr.arpa PTR" for number in (1, 2)]
    ours = serve(corefile(etcd.url)).port
    with packaged_coredns(tmp_path, corefile(etcd.url)) as theirs:
        differing = {
            q: (a, b) for q in questions if (a := reply(ours, q)) != (b := reply(theirs, q))
        }
    # On purpose: CoreDNS denies a name that has only keys below it, for this one type.
    assert {(q.split()[1], a[0], b[0]) for q, (a, b) in differing.items()} == {
        ("CNAME", "NOERROR", "NXDOMAIN")
    }


async def test_a_name_with_only_keys_below_it_exists_for_every_type(etcd):
    async with Harness(corefile(etcd.url)) as server:
        assert (await server.ask("cloud.z.test", "CNAME")).values == ["lb.example."]
        for question in (
            "web.z.test CNAME",
            "loop.z.test CNAME",
            "z.test CNAME",
            "shop.z.test PTR",
        ):
            reply = await server.ask(*question.split())
            assert (reply.rcode, reply.values) == ("NOERROR", [])
        assert (await server.ask("none.z.test", "CNAME")).rcode == "NXDOMAIN"


async def test_what_external_dns_writes_and_changes(etcd):
    async with Harness(corefile(etcd.url)) as server:
        assert (await server.ask("web.z.test")).values == ["10.0.0.1", "10.0.0.2"]
        assert (await server.ask("cloud.z.test")).values == ["lb.example.", "10.9.0.1"]
        assert (await server.ask("a-web.z.test", "TXT")).values == [json.dumps(OWNER)]
        for address in ("10.0.5.1", "10.0.5.2"):
            etcd.put("/skydns/test/z/new/aabbccdd", {"host": address, "targetstrip": 1})
            for _ in range(3):
                assert (await server.ask("new.z.test")).values == [address]


async def test_a_lease_bounds_the_ttl(etcd):
    for name, seconds, ttl in (("short", 50, 0), ("long", 9000, 0), ("own", 9000, 7)):
        lease = etcd.call("lease/grant", TTL=seconds)["ID"]
        etcd.put(f"/a/b/test/z/{name}", {"host": "10.0.0.1", "ttl": ttl}, lease=lease)
    options = "path /a/b/\nmin-lease-ttl 60\nmax-lease-ttl 1h"
    async with Harness(corefile(etcd.url, options)) as server:
        for name, ttl in (("short", 60), ("long", 3600), ("own", 7)):
            assert (await server.ask(f"{name}.z.test")).answer[0].split()[1] == str(ttl)
        assert (await server.ask("own.z.test", "SRV")).values == ["10 100 0 own.z.test."]


@pytest.mark.parametrize("value", ["{", '{"port": "80"}', '{"ttl": -1}', '{"host": "a..b"}', "[]"])
async def test_a_bad_value_fails_only_its_name(etcd, caplog, value):
    etcd.put("/bad/test/z/bad", value)
    etcd.put("/bad/test/z/good", {"host": "10.0.0.1"})
    async with Harness(corefile(etcd.url, "path bad\nfallthrough", "errors\nwhoami")) as server:
        assert (await server.ask("bad.z.test")).rcode == "SERVFAIL"
        assert (await server.ask("good.z.test")).values == ["10.0.0.1"]
        assert (await server.ask("none.z.test")).additional
    assert "/bad/test/z/bad" in caplog.text


@pytest.mark.parametrize(("limit", "cause"), [("MAX_KEYS", "over 2 keys"), ("MAX_REPLY", "larger")])
async def test_what_one_read_brings_is_bounded(etcd, monkeypatch, caplog, limit, cause):
    monkeypatch.setattr(f"corepy_plugins.etcd.client.{limit}", 2)
    async with Harness(corefile(etcd.url, others="errors")) as server:
        assert (await server.ask("web.z.test")).rcode == "SERVFAIL"
    assert cause in caplog.text


async def test_a_dead_or_silent_endpoint_gives_way(etcd, monkeypatch):
    monkeypatch.setattr("corepy_plugins.etcd.client.WAIT_SECONDS", 1)
    held = []
    async with await asyncio.start_server(lambda _, w: held.append(w), "127.0.0.1", 0) as silent:
        bad = f"127.0.0.1:{free_port()} http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        async with Harness(corefile(f"{bad} {etcd.url}")) as server:
            for _ in range(3):
                assert len((await server.ask("web.z.test")).values) == 2
            (only,) = held
            only.close()
            assert await server.reload(corefile(bad.split()[0], "fallthrough", "whoami"))
            assert (await server.ask("web.z.test")).rcode == "SERVFAIL"


@pytest.mark.replay("either")
async def test_tls_and_a_login_that_is_renewed(tmp_path, caplog):
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    flags = [f"--{what}-file={tmp_path}/pem" for what in ("cert", "key")] + ["--bcrypt-cost=4"]
    with running_etcd(tmp_path, *flags, tls=tls) as etcd:
        etcd.put("/skydns/test/z/www", {"host": "10.0.0.1"})
        etcd.call("auth/user/add", name="root", password="first")
        etcd.call("auth/user/grant", user="root", role="root")
        async with Harness(corefile(etcd.url, f"tls {ca}\ncredentials root first", "errors")) as s:
            assert (await s.ask("www.z.test")).values == ["10.0.0.1"]
            etcd.call("auth/enable")
            assert (await s.ask("www.z.test")).values == ["10.0.0.1"]
            for password, rcode in (("first", "NOERROR"), ("second", "SERVFAIL")):
                etcd.token = ""
                etcd.token = etcd.call("auth/authenticate", name="root", password="first")["token"]
                etcd.call("auth/user/changepw", name="root", password=password)  # ends all logins
                assert (await s.ask("www.z.test")).rcode == rcode
            assert "invalid user ID or password" in caplog.text
            assert await s.reload(corefile(etcd.url, "tls\ncredentials root second", "errors"))
            assert (await s.ask("www.z.test")).rcode == "SERVFAIL"
            assert "CERTIFICATE_VERIFY_FAILED" in caplog.text


def test_refusals_and_warnings():
    assert "not an HTTP endpoint" in refusal_of(corefile("unix:///run/etcd"))
    assert "hunter2" not in refusal_of(corefile("http://me:hunter2@localhost"))
    assert "hunter2" not in refusal_of(corefile("localhost:2379", "credentials me too hunter2"))
    assert "not a duration" in refusal_of(corefile("localhost:2379", "min-lease-ttl soon"))
    assert "stubzones: it is retired" in warnings_of(corefile("localhost:2379", "stubzones"))[0]
