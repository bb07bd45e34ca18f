import os

import pytest

from tests.install.distributions import kubeadm
from tests.install.index import Index
from tests.install.kubelet import FATES, running_pods
from tests.install.site import Site
from tests.support.cluster import start_cluster
from tests.support.needs import require


@pytest.fixture(scope="session")
def swap_cluster(tmp_path_factory):
    """These tests change kube-system, so they keep out of the shared cluster."""
    require("kubeadm", "namespaces")
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def controlled_cluster(tmp_path_factory):
    """With the controllers that roll a Deployment out. A pod's image decides how it fares."""
    require("kubeadm", "namespaces")
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_controllers("deployment", "replicaset")
        with running_pods(cluster, FATES):
            yield cluster


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    """The only place where pip and uv look for wheels."""
    folder = tmp_path_factory.mktemp("index")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return Index(folder)


@pytest.fixture
def bare(swap_cluster, capsys, index, tmp_path, monkeypatch):
    """A cluster with no DNS yet."""
    monkeypatch.chdir(tmp_path)
    site = Site(swap_cluster, capsys)
    yield site
    site.clear()


@pytest.fixture
def site(bare):
    bare.deploy(kubeadm())
    return bare
