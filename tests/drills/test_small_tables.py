"""Tables with entries of a fixed size, whose keys come from clients or from the cluster."""

import logging
from types import SimpleNamespace

import pytest

from corepy import Counter, Version
from corepy.plugin.transport import Address
from corepy.report import metrics
from corepy.server.binding import Binding
from corepy.server.pipeline import Pipeline
from corepy_plugins.control.journal.pods import remember
from corepy_plugins.control.objects.specs import read_fault
from corepy_plugins.control.rules.bystanders import Bystanders
from corepy_plugins.control.rules.tables import FaultTable
from corepy_plugins.control.rules.waiting import HeldQueries, NotPods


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
