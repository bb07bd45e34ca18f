"""The suite of examples/shop, as its workflow runs it, beside a noisy namespace."""

import os
import shlex

import yaml

from tests.image.building import PROJECT
from tests.support.dns_objects import dns_fault

NOISE = """
import socket, time
for n in range(400_000):
    try:
        socket.getaddrinfo(f"leak-{n}.example.com" if n % 2 else "db-0.db", 80)
    except OSError:
        pass
    time.sleep(0.05)
"""
IMAGES = {"SHOP_PYTHON_IMAGE": "client:lab", "SHOP_BUSYBOX_IMAGE": "busybox:lab"}


def test_the_shops_suite_passes_with_four_workers_beside_a_noisy_namespace(node):
    steps = yaml.safe_load((PROJECT / "examples/shop/workflow.yml").read_text())["jobs"]["dns"]
    *_, up, suite = (shlex.split(step["run"]) for step in steps["steps"] if "run" in step)
    node.run(*up)
    noisy = node.namespace()
    node.pod("noise", noisy, container={"command": ["python3", "-c", NOISE]})
    node.apply(dns_fault(f"{noisy}/x", name="db-0.db", rcode="SERVFAIL"))
    try:
        for round in range(int(os.environ.get("COREPY_EXAMPLE_ROUNDS", "1"))):
            output = node.run(*suite, "-p", "no:cacheprovider", "--tb=short", env=IMAGES).stdout
            assert "7 passed" in output, output
            print(f"round {round + 1}: {output.splitlines()[-1]}", flush=True)
        assert node.get("dnsfault", "x", "-n", noisy)["status"]["firstHitAt"]
    finally:
        node.kubectl("delete", "namespace", noisy, "--wait=false")
