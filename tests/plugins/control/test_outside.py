"""`outside` and `except`: a fault for the names that would leave the cluster."""

import pytest

from corepy.control.fault import read_words
from corepy.testing import Harness
from tests.support.control import call, listed, post

SERVICES = """
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: 10.96.0.5, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: pay, namespace: shop}
spec: {type: ExternalName, externalName: api.pay.test}
"""
COREFILE = """. {
    bind 127.0.0.1
    FIRST
    rewrite name short.test web.shop.svc.cluster.local
    rewrite name mirror.test pypi.test
    cache 300
    hosts {
        192.0.2.7 printer.test
        fallthrough
    }
    kubernetes cluster.local {
        manifests services.yaml
    }
    forward . UPSTREAM
}"""
INSIDE = ["web.shop.svc.cluster.local", "printer.test", "short.test"]
PAY, REAL = "pay.shop.svc.cluster.local", ["192.0.2.1"]


@pytest.fixture
def corefile(tmp_path, upstream):
    (tmp_path / "services.yaml").write_text(SERVICES)

    def with_first(lines):
        return COREFILE.replace("FIRST", lines).replace("UPSTREAM", str(with_first.upstream))

    with_first.upstream = upstream()
    return with_first


@pytest.mark.replay("both")
def test_one_fault_makes_a_run_hermetic(serve, corefile):
    server = serve(corefile("control CONTROL"))
    for name in ("cached.test", PAY) * 2:
        assert REAL[0] in server.values(name)
    post(server, "/records", record="mock.test. A 192.0.2.9")
    id = post(server, "/faults", outside=True, rcode="REFUSED", **{"except": ["pypi.test"]})
    for _ in range(3):
        assert all(server.values(name) for name in [*INSIDE, "mock.test"])
        assert server.rcode("nope.shop.svc.cluster.local") == "NXDOMAIN"
        assert server.values("pypi.test") == server.values("mirror.test") == REAL
        assert server.rcode("cached.test") == server.rcode("new.test") == "REFUSED"
        assert server.values(PAY) == ["api.pay.test."]
    assert not corefile.upstream.asked("new.test.")
    assert listed(server, f"/faults/{id}") == {
        "id": id,
        "name": "*",
        "rcode": "REFUSED",
        "outside": True,
        "except": ["pypi.test"],
        "hits": 9,
    }
    seen = {(q["name"], q["outside"], q["faulted"]) for q in listed(server, "/queries")}
    assert {(name + ".", False, False) for name in INSIDE} < seen
    assert {("pypi.test.", True, False), ("new.test.", True, True)} < seen
    assert not any(name == "cached.test." and not outside for name, outside, _ in seen)
    call(server, "DELETE", "/faults")
    assert server.values("new.test") == REAL
    assert REAL[0] in server.values(PAY)


async def test_other_clients_keep_their_answers_and_their_cache(corefile, tmp_path):
    faults = "faults {\n outside drop client 10.0.0.1 except *.pay.test b.test\n}"
    async with Harness(corefile(faults), folder=tmp_path) as server:
        for _ in range(3):
            with pytest.raises(TimeoutError):
                await server.ask("a.test", client="10.0.0.1")
            assert (await server.ask("a.test", client="10.0.0.2")).values == REAL
            for name in (PAY, "b.test"):
                assert REAL[0] in (await server.ask(name, client="10.0.0.1")).values
    assert len(corefile.upstream.asked("a.test.")) == 1


async def test_a_miss_or_a_delay_gets_the_real_answer(corefile, tmp_path):
    faults = "faults {\n outside rcode NOTIMP probability 0.5 seed 1\n name * outside delay 1ms\n}"
    async with Harness(corefile(faults), folder=tmp_path) as server:
        replies = [await server.ask(f"{n}.test") for n in range(30)]
    answered = [f"{n}.test." for n, reply in enumerate(replies) if reply.values == REAL]
    assert 5 < len(answered) == 30 - sum(reply.rcode == "NOTIMP" for reply in replies) < 25
    assert [query.name for query in corefile.upstream.asked()] == answered


async def test_a_name_that_no_plugin_knows_is_outside():
    corefile = ". {\n faults {\n outside rcode NXDOMAIN\n }\n hosts {\n fallthrough\n }\n}"
    async with Harness(corefile) as server:
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"


@pytest.mark.parametrize(
    "words", ["except a.test,*.b.test", "except a.test *.b.test", "except a.test except *.b.test"]
)
def test_exceptions_in_words(words):
    lines = f"{words} outside drop".split(), ["name", "c.test", "delay", "1s"]
    assert [spec.body() for _, spec in read_words(lines)] == [
        {"name": "*", "drop": True, "outside": True, "except": ["a.test", "*.b.test"]},
        {"name": "c.test", "delay": 1},
    ]


def test_except_narrows_a_name(server):
    post(server, "/faults", name="*.example.com", rcode="REFUSED", **{"except": "deep.*"})
    assert server.rcode("api.example.com") == "REFUSED"
    assert server.values("deep.api.example.com") == REAL
