"""Updates that are kept in a ConfigMap, with a real API server and only the rights asked for."""

import asyncio
import base64
import gzip
import random
from contextlib import asynccontextmanager

import pytest

from corepy import ConfigError, load_configuration
from corepy.kube import ApiError
from corepy.kube.client import KubeClient
from corepy.kube.kinds import UPDATES_LABEL, rbac_rules, role_rules
from corepy.testing import Harness
from tests.lab import sandbox
from tests.support.editing import until_answered, until_logged
from tests.support.updates import FILE, RECORDS, corefile, send, serial, values
from tests.support.zones import write_whole, zone_text

pytestmark = pytest.mark.replay("either")
NAME, ADDRESS = "corepy-updates-z.test", ["10.1.0.1"]


class Pods:
    """Servers that find the cluster as the pods of `corepy up` do."""

    def __init__(self, cluster, namespace):
        self.api, self._cluster, self._namespace = cluster.api, cluster, namespace
        self.path = f"/api/v1/namespaces/{namespace}/configmaps/{NAME}"

    def grant(self):
        rules = role_rules(load_configuration("Corefile", corefile(), checking=True))
        head = {"apiVersion": f"{sandbox.RBAC}/v1"}
        head["metadata"] = {"name": "updates", "namespace": self._namespace}
        account = {"kind": "ServiceAccount", "name": self._namespace, "namespace": "kube-system"}
        role = {"apiGroup": sandbox.RBAC, "kind": "Role", "name": "updates"}
        self.api.create(head | {"kind": "Role", "rules": rules})
        self.api.create(head | {"kind": "RoleBinding", "roleRef": role, "subjects": [account]})

    @asynccontextmanager
    async def one(self, others=""):
        async with Harness(corefile(others=others)) as server:
            yield server

    def write(self, journal):
        data = {"journal.gz": base64.b64encode(journal).decode()}
        self.api.call("PATCH", self.path, {"binaryData": data})

    def read(self):
        return base64.b64decode(self.api.call("GET", self.path)["binaryData"]["journal.gz"])


@pytest.fixture
def ungranted(cluster, relay, namespace, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.token({"": ["nodes"]}, namespace))
    (tmp_path / "namespace").write_text(namespace)
    (tmp_path / "ca.crt").write_text(cluster.ca.read_text())
    monkeypatch.setattr("corepy.kube.client.profile.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(relay.port))
    monkeypatch.setenv("COREPY_UPDATE_STORE", "cluster")
    monkeypatch.setattr("corepy_plugins.update.in_cluster.RETRY_SECONDS", 0.05)
    monkeypatch.setattr("corepy_plugins.update.zone.RETRY_SECONDS", 0.05)
    monkeypatch.chdir(tmp_path)
    return Pods(cluster, namespace)


@pytest.fixture
def pods(ungranted):
    ungranted.grant()
    return ungranted


async def until(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.01)


def test_only_the_zones_own_configmap_is_asked_for():
    configuration = load_configuration("Corefile", corefile("store cluster"), checking=True)
    verbs = ["create", "get", "list", "patch", "watch"]
    assert rbac_rules(configuration) == []
    assert role_rules(configuration) == [
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [NAME], "verbs": verbs}
    ]


async def test_outside_a_pod_it_is_refused(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ConfigError, match=r"not in a pod.*or write store disk"):
        await Harness(corefile("store cluster", "")).__aenter__()


async def test_all_replicas_and_later_ones_give_an_update(pods):
    async with pods.one() as first, pods.one() as second:
        assert await values(second, "a") == []
        assert await send(first, "add a 60 A 10.1.0.1", "add b 60 A 10.1.0.1") == "NOERROR"
        await until_answered(second, "a.z.test", ADDRESS)
        assert await send(second, "present b", "delete b") == "NOERROR"
        await until_answered(first, "b.z.test", [])
        last = await serial(first)
        assert await serial(second) == last
    async with pods.one() as later:
        assert (await values(later, "a"), await serial(later)) == (ADDRESS, last)
    assert gzip.decompress(pods.read()).startswith(b"corepy-journal 1 z.test.\n")
    assert UPDATES_LABEL in pods.api.call("GET", pods.path)["metadata"]["labels"]


async def test_prerequisites_hold_across_replicas(pods):
    async with pods.one() as a, pods.one() as b, pods.one() as c:
        before = await serial(c)
        for round in range(4):
            racing = (
                send(server, f"absent lock{round}", f"add lock{round} 5 TXT by{number}")
                for number, server in enumerate([a, b, c])
            )
            assert sorted(await asyncio.gather(*racing)) == ["NOERROR", "YXDOMAIN", "YXDOMAIN"]
        adding = (send(s, f"add all 5 A 10.1.0.{n}") for n, s in enumerate([a, b, c] * 4))
        assert set(await asyncio.gather(*adding)) == {"NOERROR"}
    async with pods.one() as later:
        assert (len(await values(later, "all")), await serial(later)) == (12, before + 16)


async def test_without_the_api_server_an_update_fails_and_answers_go_on(pods, relay):
    async with pods.one() as server:
        await send(server, "add a 60 A 10.1.0.1")
        relay.cut()
        assert await send(server, "delete a") == "SERVFAIL"
        assert await server.reload()
        assert await values(server, "a") == ADDRESS
        relay.restore()
        assert await send(server, "present a", "delete a") == "NOERROR"


async def test_a_write_whose_reply_is_lost_counts(pods, monkeypatch):
    real = KubeClient.request

    async def losing(self, method, *others, **details):
        reply = await real(self, method, *others, **details)
        if method == "PATCH":
            raise ApiError(0, "the connection was closed")
        return reply

    async with pods.one() as server:
        monkeypatch.setattr(KubeClient, "request", losing)
        assert await send(server, "add a 60 A 10.1.0.1") == "NOERROR"
        assert await values(server, "a") == ADDRESS


async def test_a_zone_is_not_served_without_its_changes(ungranted, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("corepy_plugins.update.READ_SECONDS", 0.2)
    (tmp_path / "db").write_text(zone_text(more=RECORDS))
    async with Harness(f"z.test {{\nbind 127.0.0.1\n{FILE}\n}}") as server:
        assert not await server.reload(corefile())
    async with ungranted.one(FILE) as server:
        await until_logged(caplog, "run corepy up again")
        assert (await server.ask("ns.z.test")).rcode == "SERVFAIL"
        assert await send(server, "add a 60 A 10.1.0.1") == "SERVFAIL"
        assert not server.plugin("update").ready()
        ungranted.grant()
        await until_answered(server, "ns.z.test", ["10.0.0.53"])
        assert server.plugin("update").ready()


@pytest.mark.parametrize(
    "journal",
    [b"not gzip", gzip.compress(b"corepy-journal 2 z.test.\n")],
    ids=["damaged", "later version"],
)
async def test_a_journal_that_cannot_be_read_is_never_overwritten(pods, journal, monkeypatch):
    async with pods.one() as server:
        await send(server, "add a 60 A 10.1.0.1")
        pods.write(journal)
        assert await send(server, "delete a") == "SERVFAIL"
        assert await values(server, "a") == ADDRESS
    monkeypatch.setattr("corepy_plugins.update.READ_SECONDS", 0.1)
    async with pods.one() as later:
        assert await send(later, "delete a") == (await later.ask("a.z.test")).rcode == "SERVFAIL"
        assert later.plugin("update").ready()
    assert pods.read() == journal


async def test_the_serial_rises_when_the_configmap_goes_back_or_is_deleted(pods):
    async with pods.one() as server:
        await send(server, "add a 60 A 10.1.0.1")
        earlier = pods.read()
        await send(server, "add b 60 A 10.1.0.1")
        before = await serial(server)
        pods.write(earlier)
        await until_answered(server, "b.z.test", [])
        assert (await values(server, "a"), await serial(server)) == (ADDRESS, before + 1)
        pods.api.call("DELETE", pods.path)
        await until_answered(server, "a.z.test", [])
    async with pods.one() as later:
        assert await serial(later) == before + 2


async def test_replicas_that_get_an_edit_at_different_times_come_to_rest(pods, tmp_path):
    for name in "db", "db2":
        (tmp_path / name).write_text(zone_text())
    async with pods.one(FILE) as first, pods.one(FILE.replace("db", "db2")) as second:
        for server, name, expected in (first, "db", 8), (second, "db2", 9):
            write_whole(tmp_path / name, zone_text(8, "x A 10.1.0.1"))
            await until_answered(server, "x.z.test", ADDRESS)

            async def agreed(expected=expected):
                return await serial(first) == await serial(second) == expected

            await until(agreed)


async def test_a_full_configmap_refuses_more_but_takes_deletions(pods):
    def adding(number):
        chance = random.Random(number)
        data = "".join(f"fa{chance.randbytes(250).hex()}" for _ in range(240))
        return f"add big{number} 60 TYPE65280 \\# {len(data) // 2} {data}"

    async with pods.one() as server:
        rcodes = [await send(server, adding(number)) for number in range(19)]
        assert set(rcodes[:16]) == {"NOERROR"} and rcodes[-1] == "REFUSED"
        assert (await server.ask("big18.z.test")).rcode == "NXDOMAIN"
        assert await send(server, "delete big0") == await send(server, adding(18)) == "NOERROR"
