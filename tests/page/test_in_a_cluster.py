"""The page on a real API server, with a stand-in kubelet."""

import re

import dns.message
import dns.query
import pytest
from playwright.sync_api import expect

from corepy.testing import DnsServer
from corepy_plugins.control.crds import definitions
from tests.lab import objects, sandbox
from tests.page.servers import WEB, ui
from tests.support.cluster import start_cluster
from tests.support.kubelet import running_kubelet
from tests.support.needs import needs

pytestmark = needs("chromium")
COREFILE = """. {
    control {
        objects
    }
    kubernetes cluster.local {
        kubeconfig %s
    }
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """It comes before the browser, for the kubelet needs this thread's loop to start and stop."""
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        for item in (*definitions(), objects.pod("default/web", WEB)):
            cluster.api.create(item)
        cluster.api.create(objects.service("default/orders", "", "http:80"))
        with (
            running_kubelet(cluster.api, "node") as kubelet,
            DnsServer(COREFILE % cluster.admin_kubeconfig) as server,
        ):
            yield cluster, kubelet, server


def test_a_fault_is_an_object_and_a_new_replica_is_found(lab, page):
    cluster, kubelet, server = lab

    def ask(name):
        query = dns.message.make_query(f"{name}.default.svc.cluster.local", "A")
        return dns.query.udp(query, server.host, 30, server.port, WEB).rcode().name

    def start(name):
        labels = {"corepy.test/server": "up"}
        kubelet.run_pod(f"kube-system/{name}", labels, server.control_address)

    def press(name, within="body"):
        page.locator(within).get_by_role("button", name=name, exact=True).click()

    start("first")
    assert (ask("orders"), ask("odrers")) == ("NOERROR", "NXDOMAIN")
    with ui("--kubeconfig", cluster.admin_kubeconfig) as url:
        page.goto(url)
        expect(page.locator(".failure")).to_contain_text("did you mean orders")
        page.locator(".node.service").click()
        press("Break")
        page.get_by_label("End after").fill("10m")
        press("Apply")
        expect(page.locator(".rule")).to_contain_text(re.compile("left.*kubectl delete", re.DOTALL))
        assert ask("orders") == "SERVFAIL"
        press("End")
        expect(page.locator(".rule")).to_have_count(0)
        assert ask("orders") == "NOERROR"
        press("Explain", "#selection")
        expect(page.locator("#explanation")).to_contain_text("resolves orders")

        first = sandbox.location(objects.pod("kube-system/first", ""))
        cluster.api.call("DELETE", f"{first}?gracePeriodSeconds=0")
        expect(page.locator("#alerts")).to_contain_text("Lost the cluster")
        start("second")
        expect(page.locator("#status")).to_contain_text("1 server")
