"""Each pytest worker runs the shop in a namespace of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from corepy.testing import new_namespace

IMAGES = {"python:3.13-slim": "SHOP_PYTHON_IMAGE", "busybox:1.37": "SHOP_BUSYBOX_IMAGE"}
WAIT_FOR_BACKENDS = """
import time, urllib.request
for host in ("db-0.db:8080", "db-1.db:8080", "mock"):
    while True:
        try:
            urllib.request.urlopen(f"http://{host}/", timeout=2)
            break
        except OSError:
            time.sleep(0.2)
"""


@pytest.fixture(scope="session")
def cluster_namespace(cluster_connection):
    """Without this, each test would get a new namespace, and would have to start the shop."""
    with new_namespace(cluster_connection) as name:
        yield name


@pytest.fixture(scope="session")
def shop(cluster_connection, cluster_namespace):
    """`shop("/stock")` gives the shop's reply."""

    def kubectl(*words, input=None):
        command = ["kubectl", "--context", cluster_connection.api.context, "-n", cluster_namespace]
        return subprocess.check_output([*command, *words], input=input, text=True)

    def get(path):
        pod = f"/api/v1/namespaces/{cluster_namespace}/pods/shop:8000"
        return json.loads(kubectl("get", "--raw", f"{pod}/proxy{path}"))

    manifests = Path(__file__).with_name("app.yaml").read_text()
    for image, variable in IMAGES.items():
        manifests = manifests.replace(image, os.environ.get(variable, image))
    kubectl("wait", "--for=create", "serviceaccount/default")
    kubectl("apply", "-f", "-", input=manifests)
    kubectl("rollout", "status", "statefulset/db", "--timeout=5m")
    kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=5m")
    # A ready pod's name and its Service's route follow a moment later.
    kubectl("exec", "shop", "--", "timeout", "120", "python3", "-c", WAIT_FOR_BACKENDS)
    return get
