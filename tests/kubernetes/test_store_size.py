"""The store of a large cluster must leave room in kubeadm's memory limit."""

import tracemalloc

from corepy_plugins.kubernetes import entries
from tests.lab.objects import endpoint, endpoint_slice, service
from tests.support.store import put, store_of

SERVICES = 2000
BYTES_PER_SERVICE = 3000
"""With five endpoints: 30 MB for 10,000 Services."""


def test_a_service_with_its_endpoints_stays_small():
    store = store_of()
    tracemalloc.start()
    try:
        for n in range(SERVICES):
            key, prefix = f"ns{n % 20}/app{n}", f"{n // 250}.{n % 250}"
            members = [endpoint(f"10.{prefix}.{m}", f"app{n}-7d4b9c6f5-{m:05}") for m in range(5)]
            put(store, service(key, f"10.96.{prefix}", "http:80"))
            put(store, endpoint_slice(key, "http:8080", members))
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert used / SERVICES < BYTES_PER_SERVICE


def test_no_cache_keeps_a_long_list_of_ports():
    before = entries._shared.cache_info()
    put(store_of(), service("shop/wide", "10.96.0.1", " ".join(f"p{n}:{n}" for n in range(1, 99))))
    assert entries._shared.cache_info() == before
