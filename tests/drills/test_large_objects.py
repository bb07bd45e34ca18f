"""DNSRecords of 1 MB, as an earlier schema let in, far past what the server has room for."""

import re
import sys
from collections import Counter
from pathlib import Path

from corepy_commands.deploy.overlay import OVERLAY, make_content
from corepy_commands.deploy.settings.settings import Settings
from corepy_plugins.control.crds import definitions
from tests.lab.sandbox import ADMIN_TOKEN
from tests.support.dns_objects import dns_record
from tests.support.server import eventually

COREFILE = """. {
    bind 127.0.0.1
    errors
    health HEALTH
    ready READY
    kubernetes cluster.local in-addr.arpa ip6.arpa
    prometheus METRICS
    forward . 127.0.0.1:9
    cache 30
    reload
    loadbalance
}"""
AS_A_POD = """
import pathlib, sys
from corepy.cli import main
from corepy.kube.client import profile
profile.SERVICE_ACCOUNT = pathlib.Path.cwd()
sys.exit(main())
"""


def test_sixty_objects_of_1_mb_stay_under_128_mib(private_cluster, serve, tmp_path, monkeypatch):
    cluster, api = private_cluster, private_cluster.api
    for definition in definitions():
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        schema["spec"]["properties"].get("records", {}).pop("x-kubernetes-validations", None)
        api.create(definition)
    overlay = make_content(Settings(), None).files[OVERLAY].decode()
    (tmp_path / "overlay").write_text(overlay.replace("control {", "control 127.0.0.1:0 {"))
    (tmp_path / "token").write_text(ADMIN_TOKEN)
    (tmp_path / "ca.crt").write_text(Path(cluster.ca).read_text())
    monkeypatch.setattr("tests.support.server.COREPY", [sys.executable, "-c", AS_A_POD])
    place = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(cluster.port)}
    server = serve(COREFILE, "-overlay", "overlay", env=place)
    eventually(lambda: server.get("READY", "/ready")[0] == 200, 60)

    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    at_rest, items, text = peak(), [], " ".join(["x" * 245] * 4)
    namespaces = [cluster.new_namespace(), cluster.new_namespace()]
    for number in range(60):
        lines = (f"n{n}.o{number}.test TXT {text}" for n in range(1000))
        items.append(dns_record(f"{namespaces[number % 2]}/o{number}", *lines))
        api.create(items[-1])

    def reason(item):
        return eventually(lambda: api.get(item).get("status"), 200)["conditions"][0]["reason"]

    assert Counter(map(reason, items)) == {"Applied": 12, "Conflict": 48}
    print(f"{at_rest:.0f} MiB at rest, and then {peak():.0f}")
    assert peak() < 128
    assert "Traceback" not in server.log
