"""What corepy asks of the API server, and how it takes refusals and odd replies."""

import itertools
import json
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.lab import objects
from tests.support.informed import LISTS, STALE, App, corefile, wait_until_live
from tests.support.server import eventually

WATCHED = ["endpointslices", "namespaces", "services"]
EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}


def start(serve, gateway, *options):
    return wait_until_live(serve(corefile(f"endpoint {gateway.url}", *options)))


def gaps(calls):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(calls)]


def test_only_what_is_needed_is_watched(serve, gateway):
    server = start(serve, gateway)
    assert gateway.watches == WATCHED
    assert server.reload(corefile(f"endpoint {gateway.url}", "noendpoints", "pods verified"))
    eventually(lambda: gateway.watches == ["namespaces", "pods", "services"])


def test_selectors_are_applied_by_the_server(serve, gateway, api, namespace):
    chosen = App(api, namespace, "chosen", {"dns": "yes"})
    other = App(api, namespace, "other")
    server = start(serve, gateway, "labels dns in (yes, true)")
    assert chosen.is_served_by(server) and other.is_denied_by(server)
    assert gateway.calls_to("watch", "services")[0].query["labelSelector"].startswith("dns in")

    api.patch(chosen.service, {"metadata": {"labels": {"dns": "no"}}})
    eventually(lambda: chosen.is_denied_by(server))


def test_a_watch_that_ran_its_time_is_renewed_from_its_bookmark(serve, gateway, api, namespace):
    server = start(serve, gateway, f"labels only={namespace}")
    App(api, namespace, "unseen")
    version = api.call("GET", "/api/v1/services")["metadata"]["resourceVersion"]

    eventually(lambda: gateway.calls_to("watch", "services")[1:], 30)
    app = App(api, namespace, "web", {"only": namespace})
    eventually(lambda: app.is_served_by(server))
    assert (
        int(gateway.calls_to("watch", "services")[1].query["resourceVersion"]) >= int(version) - 1
    )
    assert server.metric(LISTS, resource="services") == 1


def test_watches_that_keep_breaking_cause_no_storm_of_listings(serve, gateway, api, namespace):
    server, began = start(serve, gateway), time.monotonic()
    for _ in range(9):
        eventually(lambda: "services" in gateway.watches)
        watches = len(gateway.calls_to("watch", "services"))
        gateway.break_watches()
        eventually(lambda: len(gateway.calls_to("watch", "services")) > watches)  # noqa: B023
    assert 5 <= server.metric(LISTS, resource="services") <= 6 + (time.monotonic() - began) // 10
    app = App(api, namespace, "web")
    eventually(lambda: app.is_served_by(server))


def test_listing_that_breaks_off_changes_nothing(serve, gateway, api, namespace):
    labels = {"only": namespace}
    for number in range(110):
        api.create(objects.service(f"{namespace}/filler-{number}", "None", "", labels))
    first, last = App(api, namespace, "a-first", labels), App(api, namespace, "z-last", labels)
    server = start(serve, gateway, f"labels only={namespace}")
    assert len(gateway.calls_to("list", "services")) == 2

    gateway.intercept = lambda call: (
        web.Response(status=500) if call.verb == "watch" or "continue" in call.query else None
    )
    gateway.inject("services", json.dumps(EXPIRED).encode())
    eventually(lambda: "services" not in gateway.watches)
    api.delete(first.service)
    added = App(api, namespace, "a-second", labels)
    calls = len(gateway.calls_to("list", "services"))
    eventually(lambda: len(gateway.calls_to("list", "services")) > calls + 3)
    assert first.is_served_by(server) and last.is_served_by(server) and added.is_denied_by(server)

    gateway.intercept = lambda call: None
    eventually(lambda: first.is_denied_by(server) and added.is_served_by(server))
    assert last.is_served_by(server)


def test_retry_after_is_honoured(serve, gateway, api, namespace):
    def busy_at_first(call):
        if call.resource == "services" and len(gateway.calls_to(call.verb, "services")) == 1:
            return web.Response(status=429, headers={"Retry-After": "2"})
        return None

    gateway.intercept = busy_at_first
    app = App(api, namespace, "web")
    assert app.is_served_by(start(serve, gateway))
    for verb in ("list", "watch"):
        assert gaps(gateway.calls_to(verb, "services"))[0] >= 1.99


def test_retries_back_off(serve, gateway):
    gateway.intercept = lambda call: web.Response(status=500, text="<html>")
    server = serve(corefile(f"endpoint {gateway.url}", "startup_timeout 100ms"))
    eventually(lambda: len(gateway.calls_to("list", "services")) >= 7)
    assert gaps(gateway.calls_to("list", "services"))[5] > 1
    server.wait_for_log("cannot list services")
    assert server.log.count("cannot list services") == 1


def test_watches_that_end_at_once_are_not_renewed_in_a_spin(serve, gateway):
    gateway.intercept = lambda call: web.Response() if call.verb == "watch" else None
    server = serve(corefile(f"endpoint {gateway.url}"))
    eventually(lambda: len(gateway.calls_to("watch", "services")) >= 6)
    assert sum(gaps(gateway.calls_to("watch", "services"))) > 1.5
    assert server.metric(STALE, resource="services") > 0


def test_apiserver_qps_spaces_requests(serve, gateway):
    began = time.monotonic()
    start(serve, gateway, "apiserver_qps 2", "apiserver_burst 1", "apiserver_max_inflight 1")
    assert gateway.watches == WATCHED
    assert gateway.calls[5].at - began >= 2.5


def test_odd_or_huge_objects_do_not_end_a_watch(serve, gateway, api, namespace):
    spoilt = App(api, namespace, "spoilt")
    server = start(serve, gateway)
    malformed = {**spoilt.service, "spec": {"ports": "none"}}
    odd = [
        json.dumps({"type": "MODIFIED", "object": malformed}).encode(),
        b'{"type": "ADDED", "object": {"metadata": {"name": "\xff"}}}',
        b'{"type": "ADDED", "object": 7}',
        b'{"type": "ADDED", "object": {"x": %s}}' % (b"[" * 100_000),
        b'{"type": "ADDED", "object": {"x": "%s"}}' % (b"x" * (17 << 20)),
        b"not JSON",
    ]
    for line in [*odd, b"", b'{"type": "NOVEL", "object": {}}']:
        gateway.inject("services", line)

    huge = App(api, namespace, "huge")
    many = [
        objects.endpoint(f"10.202.{1 + n // 250}.{1 + n % 250}", "p" * 900) for n in range(1000)
    ]
    api.patch(huge.slice, {"endpoints": many})
    eventually(lambda: len(server.values(huge.name, tcp=True)) == 1000)
    assert spoilt.is_denied_by(server)
    server.wait_for_log(f"skipped {namespace}/spoilt")
    assert server.metric("coredns_kubernetes_skipped_objects_total") == len(odd)
    assert len(gateway.calls_to("watch", "services")) == 1
    assert server.metric("coredns_kubernetes_stale_seconds", resource="services") > 0
    eventually(lambda: spoilt.is_served_by(server), 40)  # by the listing that makes up for them


def test_corednss_metrics_are_kept(serve, gateway, api, namespace):
    app = App(api, namespace, "web")
    server = start(serve, gateway)
    host = f"127.0.0.1:{gateway.port}"
    requests = "coredns_kubernetes_rest_client_requests_total"
    assert server.metric(requests, code="200", method="GET", host=host) == len(gateway.calls)

    for stamp in ("yesterday", datetime.now(UTC).isoformat()):
        note = {"endpoints.kubernetes.io/last-change-trigger-time": stamp}
        api.patch(app.slice, {"metadata": {"annotations": note}})
    count = "coredns_kubernetes_dns_programming_duration_seconds_count"
    eventually(lambda: server.metric(count, service_kind="headless_with_selector") == 1)


def test_fifty_reloads_keep_the_informers(serve, gateway, api, namespace):
    app = App(api, namespace, "web")
    server = start(serve, gateway)
    for number in range(50):
        assert server.reload(corefile(f"endpoint {gateway.url}", f"ttl {number + 1}"))
        assert app.is_served_by(server)
    assert server.metric(LISTS) == len(WATCHED)
    eventually(lambda: gateway.watches == WATCHED)


def test_fifty_reloads_that_change_the_informers_leak_no_watch(serve, gateway, api, namespace):
    app = App(api, namespace, "web")
    server = start(serve, gateway)
    for number in range(50):
        selector = f"namespace_labels kubernetes.io/metadata.name in ({namespace}, n{number})"
        assert server.reload(corefile(f"endpoint {gateway.url}", selector, f"labels !n{number}"))
        assert app.is_served_by(server)
    eventually(lambda: gateway.watches == WATCHED)
    assert "Unclosed" not in server.log and "ERROR" not in server.log
