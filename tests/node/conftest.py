"""The fixture `node`: a one-node cluster with a real kubelet. See README.md."""

import os
from pathlib import Path

import pytest

from tests.image.building import locked
from tests.node import images, machine
from tests.node.node import Node
from tests.support.needs import require

PROGRAMS = """
    buildah busybox conntrack containerd coredns ctr etcd ip iptables kube-apiserver
    kube-controller-manager kube-proxy kube-scheduler kubeadm kubectl kubelet mmdebstrap musl-gcc
    nsenter pgrep runc setcap /usr/lib/cni/bridge
""".split()  # noqa: SIM905


def pytest_collection_modifyitems(items):
    """The first test also waits for the lock, the images and the node."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(2400))


@pytest.fixture(scope="session")
def node():
    require("root", "namespaces", *PROGRAMS)
    if not (machine.CGROUPS / "memory").is_dir():
        pytest.skip("needs cgroup v1: see tests/node/README.md")
    keep = bool(os.environ.get("COREPY_KEEP_NODE"))
    variables = images.up_environment()
    with locked("node"):
        try:
            if not (keep and machine.is_reusable()):
                machine.stop()
                images.build_images()
                machine.start()
            node = Node(variables)
            images.import_base(node)
            node.reset()
            yield node
        finally:
            if not (keep and machine.is_reusable()):
                machine.stop()
