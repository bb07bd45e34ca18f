"""The fixture `kind`: real kind with three nodes. See README.md."""

import os
from pathlib import Path

import pytest

from corepy_commands.deploy.delivery.parts import BASE_PYTHON
from tests.image.building import locked, locked_wheels
from tests.kind.cluster import WORK, Kind, script
from tests.support.needs import require

PROGRAMS = """
    apt-get buildah busybox containerd coredns etcd ip iptables kube-apiserver kubeadm kubectl
    kubelet micromamba mmdebstrap nsenter pgrep runc
""".split()  # noqa: SIM905


def pytest_collection_modifyitems(items):
    """The first test also waits for the lock, the images and the cluster."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(2400))


@pytest.fixture(scope="session")
def kind(tmp_path_factory):
    require("root", "namespaces", *PROGRAMS)
    if not Path("/sys/fs/cgroup/memory").is_dir():
        pytest.skip("needs cgroup v1: see tests/kind/README.md")
    wheels = locked_wheels("iniconfig", python=BASE_PYTHON)
    cache = tmp_path_factory.mktemp("cache")
    cluster = Kind({"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "XDG_CACHE_HOME": cache})
    keep = bool(os.environ.get("COREPY_KEEP_KIND"))
    with locked("kind"):
        try:
            if not (keep and (WORK / "state/created").exists()):
                script("down.sh")
                script("images.sh", timeout=1800)
                script("up.sh")
                cluster.create()
                (WORK / "state/created").touch()
            yield cluster
        finally:
            if not (keep and (WORK / "state/created").exists()):
                script("down.sh")
