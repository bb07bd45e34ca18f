import pytest

from tests.install.distributions import kubeadm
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
def bare(swap_cluster, capsys):
    """A cluster with no DNS yet."""
    site = Site(swap_cluster, capsys)
    yield site
    site.clear()


@pytest.fixture
def site(bare):
    bare.deploy(kubeadm())
    return bare
