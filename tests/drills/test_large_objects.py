"""DNSRecords of the largest size, far past their namespace's limit."""
# ruff: noqa: F811

import re
from collections import Counter
from pathlib import Path

from tests.support.dns_objects import dns_record
from tests.support.objects_cluster import cluster  # noqa: F401
from tests.support.server import eventually


def test_sixty_of_the_largest_objects_add_under_96_mib(cluster, api, namespace, serve):
    server = serve(cluster.corefile.replace("cache", "cache\nbind 127.0.0.1"))

    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    at_rest, items = peak(), []
    for number in range(60):
        lines = (f"n{n}.o{number}.test TXT {'x' * 240}" for n in range(1000))
        items.append(dns_record(f"{namespace}/o{number}", *lines))
        api.create(items[-1])

    def reason(item):
        return eventually(lambda: api.get(item).get("status"), 200)["conditions"][0]["reason"]

    assert Counter(map(reason, items)) == {"Applied": 10, "Conflict": 50}
    print(f"{at_rest:.0f} MiB at rest, and then {peak():.0f}")
    assert peak() - at_rest < 96
