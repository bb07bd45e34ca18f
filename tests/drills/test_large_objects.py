"""As many DNSRecords of the largest size as once took the server past its memory."""
# ruff: noqa: F811

import re
from collections import Counter
from pathlib import Path

from tests.support.dns_objects import dns_record
from tests.support.objects_cluster import cluster  # noqa: F401
from tests.support.server import eventually


def test_sixty_of_the_largest_objects_stay_under_128_mib(cluster, api, namespace, serve):
    server = serve(cluster.corefile.replace("cache", "cache\nbind 127.0.0.1"))
    items = []
    for number in range(60):
        lines = (f"n{n}.o{number}.test TXT {'x' * 240}" for n in range(1000))
        items.append(dns_record(f"{namespace}/o{number}", *lines))
        api.create(items[-1])

    def reason(item):
        return eventually(lambda: api.get(item).get("status"), 200)["conditions"][0]["reason"]

    assert Counter(map(reason, items)) == {"Applied": 10, "Conflict": 50}
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    print(re.findall("Vm(?:HWM|RSS).*", status))
    assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 128 << 10
