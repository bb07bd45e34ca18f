"""Tables with entries of a fixed size, whose keys come from clients or from the cluster."""

import logging
import socket
import sys
from types import SimpleNamespace

import pytest

from corepy import TYPES, Counter, Version, collect_metrics, make_query
from corepy.plugin.transport import Address
from corepy.report import metrics
from corepy.server.binding import Binding
from corepy.server.pipeline import Pipeline
from corepy.testing import Harness
from corepy_plugins.control.journal import summary
from corepy_plugins.control.journal.pods import PodHistory, remember
from corepy_plugins.control.objects.specs import read_fault
from corepy_plugins.control.rules.bystanders import Bystanders
from corepy_plugins.control.rules.tables import FaultTable
from corepy_plugins.control.rules.waiting import HeldQueries, NotPods
from corepy_plugins.prometheus import queries


def series():
    counter = Counter("bounded_total", "", ["name"])
    del metrics._metrics[counter.name]
    return counter.series, counter.labels, 10_001


def local_addresses():
    binding = Binding(Address("dns", "", 53), None)
    return binding._local_addresses, lambda key: binding.local_address("udp", key), 1024


def sightings():
    replays = Pipeline().replays
    return replays._sightings, replays.seen_before, 32_768


def shared_parts():
    replays = Pipeline().replays
    return replays._shared, replays._share, 4096


def bystanders():
    pods = SimpleNamespace(pod_at=lambda address: None, pod_version=lambda address: Version())
    table = Bystanders(pods, bool)
    return table._clients, table._find, 8192


def not_pods():
    table = NotPods()
    return table._addresses, table.add, 4096


def pod_history():
    table = {}
    return table, lambda key: remember(table, key, None), 4096


def ended_faults():
    table = FaultTable(Version(), HeldQueries(logging.getLogger("test")))
    fault = read_fault({"name": "db", "drop": True}, "shop", "x")
    return table._final_hits, lambda key: table.remove(table.add(fault)), 10_000


@pytest.mark.parametrize(
    "make",
    [
        series,
        local_addresses,
        sightings,
        shared_parts,
        bystanders,
        not_pods,
        pod_history,
        ended_faults,
    ],
)
async def test_it_fills_up_to_its_limit_and_no_further(make):
    table, add, limit = make()
    most = 0
    for number in range(limit + 10):
        add(f"10.0.{number >> 8}.{number & 255}")
        most = max(most, len(table))
    assert most == limit


UDP_PROBE = """
import gc
from corepy import Plugin
from corepy.server.transports.udp import UdpListener

class Probe(Plugin):
    name = "probe"

    def activate(self):
        self.listeners = [x for x in gc.get_objects() if isinstance(x, UdpListener)]

    async def serve(self, request, next):
        kept = max(len(listener._local_addresses) for listener in self.listeners)
        return request.reply(f"{request.name} 0 A 10.0.{kept >> 8}.{kept & 255}")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")
def test_a_udp_socket_that_is_asked_at_many_addresses(serve, tmp_path):
    (tmp_path / "probe.py").write_text(UDP_PROBE)
    server, most = serve(". {\npython probe.py\nprobe\n}"), 0
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        for number in range(1030):
            address = f"127.1.{number // 250}.{1 + number % 250}", server.port
            client.sendto(make_query("a.test.", TYPES["A"]).data, address)
            reply, source = client.recvfrom(512)
            assert source == address
            most = max(most, int.from_bytes(reply[-2:]))
    assert most == 1024


async def test_prometheus_counts_queries_of_more_shapes_than_it_keeps():
    def requests():
        [metric] = (m for m in collect_metrics() if m.name == "coredns_dns_requests_total")
        return sum(cell.value for cell in metric.series.values())

    most = 0
    async with Harness(". {\nprometheus 127.0.0.1:0\nwhoami\n}") as server:
        before = requests()
        for number in range(4100):
            await server.send(make_query("a.test.", 1000 + number).data)
            most = max(most, len(queries._shapes))
        assert requests() - before == 4100
    assert most == 4096


def end_pod(history, namespace, name, labels):
    pod = SimpleNamespace(namespace=namespace, name=name, labels=labels, ips=["10.0.0.1"])
    pod.scheduled, pod.finished = True, False
    pod.host_network, pod.dns_policy, pod.nameservers = False, "ClusterFirst", []
    for is_ending in (False, True):
        pod.terminating = is_ending
        history.note(pod)


def test_ended_pods_keep_few_labels_and_one_namespace_cannot_push_out_anothers():
    history, many = PodHistory(), {f"label-{n}": "x" * 63 for n in range(200)}
    end_pod(history, "kube-system", "replica", usual := {"k8s-app": "kube-dns", "hash": "5d7"})
    for number in range(300):
        end_pod(history, "shop", f"p{number}", many | {"app": "dns"})
    replica, *others = history.ended
    assert (replica.name, replica.labels) == ("replica", usual)
    assert [pod.name for pod in others] == [f"p{number}" for number in range(45, 300)]
    assert all(pod.labels["app"] == "dns" and len(pod.labels) < 40 for pod in others)


def test_overflows_of_deleted_namespaces_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(summary, "NAMESPACE_BYTES", 0)
    summaries = summary.Summaries()
    summaries.exists = lambda name: name == "live"
    outcome = summary.Outcome("a.test.", "A", "NXDOMAIN", None, None, None)
    for namespace in ("live", None, *(f"gone-{number}" for number in range(1100))):
        sender = summary.Sender("10.0.0.1", "web", namespace, "Pod/web")
        summaries.count(sender, outcome, summary.Tally("cache", 1, 1, 1))
        assert len(summaries.lost) <= 1024
    assert {"live", None} <= summaries.lost.keys()
