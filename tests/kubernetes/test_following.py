"""Answers follow the real API server, whatever stands in front of the plugin."""

import threading

import dns.reversename
import pytest

from tests.lab import bench_plugins
from tests.lab.objects import endpoint, endpoint_slice, pod, service
from tests.support.server import eventually
from tests.support.store import alias
from tests.support.upstream import failing

WITHIN = 10
"""Seconds: ample on a loaded machine, and far less than the TTL."""


def corefile(cluster, outside, options=""):
    return f""". {{
        cache 30
        kubernetes cluster.local in-addr.arpa {{
            kubeconfig {cluster.reader_kubeconfig}
            fallthrough in-addr.arpa
            startup_timeout 30s
            ttl 30
            {options}
        }}
        forward . {outside}
    }}"""


@pytest.fixture
def outside(upstream):
    return upstream(failing("NXDOMAIN"))


@pytest.fixture
def start(serve, cluster, outside):
    return lambda options="": serve(corefile(cluster, outside, options))


def expect(server, name, type, *values):
    """Wait for this answer. Then ask until it is in the cache and the replay table."""
    eventually(lambda: server.values(name, type) == sorted(values), WITHIN)
    for _ in range(3):
        assert server.values(name, type) == sorted(values)


def test_a_service_is_created_changed_and_deleted(start, api, namespace):
    server, name = start(), f"web.{namespace}.svc.cluster.local."
    expect(server, name, "A")
    api.create(web := service(f"{namespace}/web", "", "http:80"))
    address = api.get(web)["spec"]["clusterIP"]
    expect(server, name, "A", address)
    expect(server, dns.reversename.from_address(address), "PTR", name)
    expect(server, name, "SRV", f"0 100 80 {name}")
    api.patch(service(f"{namespace}/web", "", "http:81"))
    expect(server, name, "SRV", f"0 100 81 {name}")
    api.delete(web)
    expect(server, name, "A")
    expect(server, dns.reversename.from_address(address), "PTR")


def test_answers_follow_behind_a_plugin_that_sees_every_query(
    serve, cluster, outside, api, namespace
):
    lines = f"python {bench_plugins.__file__}\npass_through\ncache 30"
    server = serve(corefile(cluster, outside).replace("cache 30", lines))
    name = f"db.{namespace}.svc.cluster.local."
    api.create(db := service(f"{namespace}/db", "None", "sql:5432"))
    for write, address in (api.create, "10.231.1.1"), (api.patch, "10.231.1.2"):
        write(endpoint_slice(f"{namespace}/db", "sql:5432", [endpoint(address)]))
        expect(server, name, "A", address)
    api.delete(db)
    expect(server, name, "A")


def test_a_pod_of_a_stateful_set_comes_and_goes(start, api, namespace, outside):
    def member(ready):
        found = endpoint("10.231.0.1", hostname="db-0", ready=ready)
        return endpoint_slice(f"{namespace}/db", "sql:5432", [found])

    name, reverse = f"db-0.db.{namespace}.svc.cluster.local.", "1.0.231.10.in-addr.arpa."
    api.create(service(f"{namespace}/db", "None", "sql:5432"))
    api.create(member(ready=False))
    server = start()
    expect(server, name, "A")
    expect(server, reverse, "PTR")
    assert len(outside.asked(reverse)) == 1, "the upstream's denial is cached"
    api.patch(member(ready=True))
    expect(server, name, "A", "10.231.0.1")
    expect(server, reverse, "PTR", name)
    api.delete(member(ready=True))
    expect(server, name, "A")
    expect(server, reverse, "PTR")


def test_an_alias_follows_its_target(start, api, namespace):
    server, target = start(), f"db.{namespace}.svc.cluster.local."
    api.create(alias(f"{namespace}/store", target))
    api.create(service(f"{namespace}/db", "None", ":1"))
    for suffix, addresses in ("a", ["10.231.1.1"]), ("b", ["10.231.1.1", "10.231.1.2"]):
        api.create(endpoint_slice(f"{namespace}/db", ":1", [endpoint(addresses[-1])], suffix))
        expect(server, f"store.{namespace}.svc.cluster.local.", "A", target, *addresses)


def test_a_label_shows_and_hides_a_namespace(start, api, namespace):
    server = start("namespace_labels dns=shown\npods verified")
    name, path = f"10-231-2-1.{namespace}.pod.cluster.local.", f"/api/v1/namespaces/{namespace}"
    api.create(client := pod(f"{namespace}/client", "10.231.2.1"))
    for label, values in ("shown", ["10.231.2.1"]), ("hidden", []), ("shown", ["10.231.2.1"]):
        api.call("PATCH", path, {"metadata": {"labels": {"dns": label}}})
        expect(server, name, "A", *values)
    api.delete(client)
    expect(server, name, "A")


def test_a_reload_that_needs_new_informers_leaves_no_gap(start, cluster, outside, api, namespace):
    api.create(pod(f"{namespace}/client", "10.231.3.1"))
    api.create(service(f"{namespace}/web", "", "http:80"))
    server, codes, done = start(), set(), threading.Event()

    def keep_asking():
        while not done.wait(0.002):
            codes.add(server.rcode(f"web.{namespace}.svc.cluster.local."))

    asker = threading.Thread(target=keep_asking)
    asker.start()
    try:
        assert server.reload(corefile(cluster, outside, "pods verified\nstartup_timeout 0"))
        assert server.values(f"10-231-3-1.{namespace}.pod.cluster.local.") == ["10.231.3.1"]
    finally:
        done.set()
        asker.join()
    assert codes == {"NOERROR"}
