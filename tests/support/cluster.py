"""A real etcd and kube-apiserver on free loopback ports, and the fixtures that provide them."""

import contextlib
import functools
import itertools
import socket
import subprocess

import pytest
import yaml

from tests.lab import sandbox
from tests.support.needs import CONTROL_PLANE, require

pytest_plugins = ["tests.support.server", "tests.support.relay"]

_numbers = itertools.count(1)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [sock.getsockname()[1] for sock in sockets]


class Cluster(sandbox.ControlPlane):
    """A control plane. `api` is its administrator; `url`, `port` and `ca` say how to reach it."""

    def __init__(self, work):
        super().__init__(work, free_ports(3))
        self.url = f"https://127.0.0.1:{self.port}"

    @functools.cached_property
    def admin_kubeconfig(self):
        return self.kubeconfig({"token": sandbox.ADMIN_TOKEN})

    @functools.cached_property
    def reader_token(self):
        """A token with only the role that kubeadm gives CoreDNS: list and watch."""
        return self.token(sandbox.COREDNS_READS)

    @functools.cached_property
    def reader_kubeconfig(self):
        return self.kubeconfig({"token": self.reader_token})

    def token(self, readable, name=None):
        """A new account's token; READABLE maps an API group to what it may list and watch."""
        name = name or f"reader-{next(_numbers)}"
        token = sandbox.account_token(self.api, name, readable)
        user = f"system:serviceaccount:kube-system:{name}"
        for group, resources in readable.items():
            self.wait_until_allowed(user, group, resources[0])
        return token

    def wait_until_allowed(self, user, group, resource):
        """The authorizer learns of a new role a moment after it is written."""
        action = {"group": group, "resource": resource, "verb": "list"}
        review = {"spec": {"user": user, "resourceAttributes": action}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        sandbox.wait_for(lambda: self.api.call("POST", path, review)["status"]["allowed"], user)

    def kubeconfig(self, user, **cluster):
        """Write a kubeconfig with the context `test`. CLUSTER overrides cluster fields."""
        cluster = {"server": self.url, "certificate-authority": str(self.ca), **cluster}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        path = self.work / f"kubeconfig-{next(_numbers)}"
        path.write_text(yaml.safe_dump(content))
        return path

    def new_namespace(self, labels=None):
        metadata = {"name": f"test-{next(_numbers)}", "labels": labels or {}}
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return metadata["name"]

    def compact(self):
        """Make etcd forget its history. Only an API server without a watch cache notices."""
        revision = self.api.call("GET", "/api/v1/namespaces")["metadata"]["resourceVersion"]
        command = ["etcdctl", "--endpoints", self.etcd_url, "compact", revision]
        subprocess.run(command, check=True, capture_output=True)

    def start_controllers(self, *names):
        """Run kube-controller-manager with these controllers, such as "deployment"."""
        require("kube-controller-manager")
        command = f"""kube-controller-manager --kubeconfig {self.admin_kubeconfig} --secure-port 0
            --leader-elect=false --controllers {",".join(names)}"""
        self.enter_context(sandbox.running(command.split(), self.work / "controllers.log"))


@contextlib.contextmanager
def start_cluster(work, *flags):
    """A cluster of the caller's own, with its files in WORK. FLAGS go to kube-apiserver."""
    require(*CONTROL_PLANE)
    with Cluster(work) as started:
        started.start(*flags)
        yield started


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The cluster that all tests share. Keep to your own namespace, and never stop it."""
    with start_cluster(tmp_path_factory.mktemp("cluster")) as shared:
        yield shared


@pytest.fixture
def private_cluster(tmp_path_factory):
    """A cluster that this test alone uses, and may restart or change as it likes."""
    with start_cluster(tmp_path_factory.mktemp("cluster")) as private:
        yield private


@pytest.fixture
def api(cluster):
    """The shared cluster's administrator."""
    return cluster.api


@pytest.fixture
def namespace(cluster):
    """The name of a new, empty namespace in the shared cluster."""
    return cluster.new_namespace()
