"""The API server is away, cut off, restarted, compacted or replaced while corepy runs."""

import time

import pytest

from tests.support.cluster import start_cluster
from tests.support.informed import LISTS, STALE, App, corefile, through, wait_until_live
from tests.support.relay import Relay
from tests.support.server import eventually

CATCH_UP = 5


def hold(check, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.01)


def wait_for_catch_up(server, kept, added, deleted):
    def caught_up():
        assert kept.is_served_by(server)
        return added.is_served_by(server) and deleted.is_denied_by(server)

    eventually(caught_up, CATCH_UP)


def test_away_at_start(serve, cluster, relay, api, namespace):
    app = App(api, namespace, "web")
    upstream = serve(". {\n hosts {\n 192.0.2.7 example.org\n }\n}")
    relay.cut()
    forward = f"forward . 127.0.0.1:{upstream.port}"
    server = serve(corefile(through(cluster, relay), "startup_timeout 200ms", extra=forward))

    assert server.values("example.org") == ["192.0.2.7"]
    assert server.rcode(app.name) == server.rcode(f"x{app.name}") == "SERVFAIL"
    assert server.get("READY", "/ready")[0] == 503
    server.wait_for_log(f"cannot list services: cannot reach the API server at {relay.url}")

    relay.restore()
    eventually(lambda: app.is_served_by(server), CATCH_UP)
    assert server.get("READY", "/ready")[0] == 200


def test_missing_permission_is_logged_with_resource_and_verb(serve, cluster, api, namespace):
    app = App(api, namespace, "web")
    token = cluster.token({"": ["services", "namespaces"]}, namespace)
    kubeconfig = cluster.kubeconfig({"token": token})
    server = serve(corefile(f"kubeconfig {kubeconfig}", "startup_timeout 200ms"))

    def grant(*verbs):
        path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/system:{namespace}"
        rule = {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": verbs}
        api.call("PATCH", path, {"rules": [api.call("GET", path)["rules"][0], rule]})

    server.wait_for_log("[ERROR] plugin/kubernetes: no permission to list endpointslices")
    assert server.rcode(app.name) == "SERVFAIL"
    grant("list")
    server.wait_for_log("no permission to watch endpointslices")
    assert server.metric(STALE, resource="endpointslices") > 0
    grant("list", "watch")
    assert app.is_served_by(wait_until_live(server))


def test_cut(serve, cluster, relay, api, namespace):
    kept, deleted = App(api, namespace, "kept"), App(api, namespace, "deleted")
    server = wait_until_live(serve(corefile(through(cluster, relay))))

    relay.cut()
    added = App(api, namespace, "added")
    deleted.delete()
    # Long enough for the back-off to reach its longest delay.
    hold(lambda: deleted.is_served_by(server) and added.is_denied_by(server), 4)
    assert server.get("READY", "/ready")[0] == 200
    assert server.metric(STALE, resource="services") >= 3
    assert 1 <= server.log.count("serving stale services") <= 4  # One for each cause.

    relay.restore()
    wait_for_catch_up(server, kept, added, deleted)
    server.wait_for_log("services are up to date")
    wait_until_live(server)


def test_restart(serve, private_cluster):
    cluster = private_cluster
    namespace = cluster.new_namespace()
    kept, deleted = (App(cluster.api, namespace, name) for name in ("kept", "deleted"))
    with Relay(cluster.port) as relay:
        server = wait_until_live(serve(corefile(through(cluster, relay))))
        cluster.stop_apiserver()
        hold(lambda: deleted.is_served_by(server), 0.5)
        relay.cut()
        cluster.start_apiserver()
        added, deleted.api = App(cluster.api, namespace, "added"), cluster.api
        deleted.delete()
        relay.restore()
        wait_for_catch_up(server, kept, added, deleted)


@pytest.mark.needs("etcdctl")
def test_compaction(serve, tmp_path):
    with start_cluster(tmp_path, "--watch-cache=false") as cluster, Relay(cluster.port) as relay:
        namespace = cluster.new_namespace()
        kept, deleted = (App(cluster.api, namespace, name) for name in ("kept", "deleted"))
        server = wait_until_live(serve(corefile(through(cluster, relay))))

        relay.silence()
        added = App(cluster.api, namespace, "added")
        deleted.delete()
        cluster.compact()
        relay.drop()

        wait_for_catch_up(server, kept, added, deleted)
        assert server.metric(LISTS, resource="services") == 2


def test_cluster_made_anew_at_the_same_address(serve, cluster, private_cluster, relay, namespace):
    """The new one has never reached our resource version, and would not say so."""
    old, new = App(cluster.api, namespace, "old"), App(private_cluster.api, "default", "new")
    insecure = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    kubeconfig = cluster.kubeconfig({"token": "admin"}, server=relay.url, **insecure)
    server = wait_until_live(serve(corefile(f"kubeconfig {kubeconfig}")))

    relay.cut()
    hold(lambda: old.is_served_by(server), 3)
    relay.target = private_cluster.port
    relay.restore()
    eventually(lambda: new.is_served_by(server) and old.is_denied_by(server), CATCH_UP)


def test_silent_connection_is_noticed(serve, cluster, relay, api, namespace):
    kept, deleted = App(api, namespace, "kept"), App(api, namespace, "deleted")
    server = wait_until_live(serve(corefile(through(cluster, relay))))

    relay.silence()
    added = App(api, namespace, "added")
    deleted.delete()
    for resource in ("services", "endpointslices"):
        server.wait_for_log(f"cannot watch {resource}", seconds=45)
    server.wait_for_log("did not answer in time")
    wait_for_catch_up(server, kept, added, deleted)
