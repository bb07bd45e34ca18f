"""The short cut for a Service that does not exist must answer as the long way would."""

import pytest

from corepy.testing import Harness
from tests.lab.objects import namespace, service
from tests.support.backend import Backend
from tests.support.server import free_port
from tests.support.store import manifest, put

ABSENT = "new.shop.svc.cluster.local"


class Behind(Backend):
    name, after = "backend", "kubernetes"


@pytest.fixture
def running(tmp_path):
    manifest(tmp_path, namespace("shop"), service("shop/web", "10.96.0.5", "http:80"))

    def start(options="", zones="", source="manifests cluster.json"):
        kubernetes = f"kubernetes cluster.local {zones} {{\n {source}\n {options}\n}}"
        return Harness(f". {{\n cache\n {kubernetes}\n backend\n}}", Behind, folder=tmp_path)

    return start


async def test_a_service_that_was_denied_is_served_once_it_exists(running):
    async with running() as server:
        assert {(await server.ask(ABSENT)).rcode for _ in range(4)} == {"NXDOMAIN"}
        put(server.plugin("kubernetes").store, service("shop/new", "10.96.0.6", ":80"))
        assert (await server.ask(ABSENT)).values == ["10.96.0.6"]


@pytest.mark.parametrize(
    "zone", ["", "cluster.local", "svc.cluster.local", "shop.svc.cluster.local", ABSENT]
)
async def test_it_falls_through(running, zone):
    async with running(f"fallthrough {zone}") as server:
        assert (await server.ask(ABSENT)).values == ["192.0.2.1"]


async def test_a_zone_inside_the_services_has_its_own_names(running):
    async with running(zones="a.b.svc.cluster.local") as server:
        assert (await server.ask("web.shop.svc.a.b.svc.cluster.local")).values == ["10.96.0.5"]


async def test_a_namespace_exists_though_no_service_has_its_name(running):
    async with running() as server:
        assert (await server.ask("shop.svc.cluster.local")).rcode == "NOERROR"


@pytest.mark.parametrize("type", ["SOA", "AXFR", "IXFR", "A", "SRV", "TXT", "NS", "PTR", "ANY"])
async def test_each_type_gets_the_same_either_way(running, type):
    # A fall-through below svc turns the short cut off.
    async with running() as short, running("fallthrough a.b.svc.cluster.local") as long:
        replies = [await server.ask(ABSENT, type, tcp=True) for server in (short, long)]
    first, second = ((r.rcode, r.flags, len(r.answer), len(r.authority)) for r in replies)
    assert first == second


async def test_before_the_first_sync_it_is_not_denied(running):
    unreachable = f"endpoint http://127.0.0.1:{free_port()}\n startup_timeout 10ms"
    async with running(source=unreachable) as server:
        assert (await server.ask(ABSENT)).rcode == "SERVFAIL"
