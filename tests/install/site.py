"""A cluster with CoreDNS in it, and the commands as a user runs them."""

import http.client
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from corepy.cli import main
from corepy_commands.cluster import Cluster
from tests.install.distributions import config_map, container_of, pod_of
from tests.lab.sandbox import RBAC, location
from tests.support.server import eventually

HELLO = Path(__file__).with_name("hello.py")
IMAGE = "corepy:dev"
WITH_HELLO = ("--plugin", HELLO, "--add", "hello 192.0.2.7")
BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
KUBE_DNS = ("clusterroles", "system:kube-dns"), ("clusterrolebindings", "system:kube-dns")
"""The API server makes these itself."""
COLLECTIONS = (
    "/apis/apps/v1/deployments",
    "/api/v1/configmaps",
    "/api/v1/secrets",
    "/api/v1/services",
    f"/apis/{RBAC}/v1/clusterroles",
    f"/apis/{RBAC}/v1/clusterrolebindings",
    f"/apis/{RBAC}/v1/roles",
    f"/apis/{RBAC}/v1/rolebindings",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "/apis/coordination.k8s.io/v1/leases",
)


class Outcome(NamedTuple):
    code: int
    text: str


class Killed(BaseException):
    """Nothing in the commands catches this, so nothing is tidied."""


def survives(writes, action):
    """Run ACTION, but kill it when it is about to make one write more than WRITES."""
    write, made = Cluster.write, itertools.count()

    async def counted(*arguments, dry_run):
        if not dry_run and next(made) == writes:
            raise Killed
        await write(*arguments, dry_run=dry_run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "write", counted)
        try:
            action()
        except Killed:
            return False
    return True


def released(name):
    """The objects that a released corepy stored."""
    return list(yaml.safe_load_all((HELLO.parent / f"released/{name}.yaml").read_text()))


class Site:
    def __init__(self, cluster, capsys):
        self.cluster, self.api, self._capsys = cluster, cluster.api, capsys
        self.kubeconfig = cluster.admin_kubeconfig

    def deploy(self, objects):
        self.objects = objects
        for item in objects.values():
            self.api.create(item)
        self.original = self.snapshot()

    def run(self, command, *flags):
        code = main([command, "--kubeconfig", str(self.kubeconfig), *map(str, flags)])
        return Outcome(code, "".join(self._capsys.readouterr()))

    def restore(self, name):
        """Make the cluster as a released corepy left it."""
        for item in released(name):
            try:
                self.api.create(item)
            except http.client.HTTPException:
                self.api.call("PUT", location(item), item)

    def up(self, *flags, image=IMAGE):
        """With no image, it sends wheels: see the fixture `index`."""
        return self._succeed("up", *(["--image", image] if image else []), *flags)

    def dry_run(self, *flags, **how):
        return self.up("--dry-run", *flags, **how)

    def down(self, *flags):
        return self._succeed("down", *flags)

    def _succeed(self, *words):
        code, text = self.run(*words, "--yes")
        assert code == 0, text
        return text

    def refusal(self, *flags, image=IMAGE):
        """What `up` says when it fails, having changed nothing. A dry run must fail too."""
        before = self.snapshot()
        for last in ("--dry-run", "--yes"):
            code, text = self.run("up", *(["--image", image] if image else []), *flags, last)
            assert code == 1, text
        assert self.snapshot() == before
        return text

    def add_node(self, name="node", *, labels=None, provider="", architecture="amd64"):
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture} | (labels or {})
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
        self.api.create(node | {"spec": {"providerID": provider}})

    def wait_until_ready(self):
        eventually(lambda: self.deployment["status"].get("readyReplicas"), 60)

    def answering(self):
        """The images of the ready pods that the DNS Service would select."""
        labels = self.api.get(self.objects["Service"])["spec"]["selector"]
        return [
            pod["spec"]["containers"][-1]["image"]
            for pod in self.api.call("GET", "/api/v1/pods")["items"]
            if labels.items() <= pod["metadata"]["labels"].items()
            and {"Ready": "True"}
            in [{c["type"]: c["status"]} for c in pod["status"].get("conditions", [])]
        ]

    @property
    def corepy(self):
        namespace = self.objects["Deployment"]["metadata"]["namespace"]
        return self.api.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/corepy")

    def mounted(self, path):
        """A file under /etc/corepy in corepy's pods."""
        volume = next(v for v in pod_of(self.corepy)["volumes"] if v["name"] == "corepy")
        stored = self.api.get(config_map(volume["configMap"]["name"], {}))
        return stored["data"].get(path.replace("/", "."))

    @property
    def deployment(self):
        return self.api.get(self.objects["Deployment"])

    @property
    def container(self):
        return container_of(self.deployment)

    @property
    def corefile(self):
        return self.api.get(self.objects["ConfigMap"])["data"]["Corefile"]

    @corefile.setter
    def corefile(self, text):
        self.api.patch(self.objects["ConfigMap"], {"data": {"Corefile": text}})

    def snapshot(self):
        """All that a swap could touch, less what the API server and the controllers count."""
        found = {}
        for path in COLLECTIONS:
            for item in self.api.call("GET", path)["items"]:
                metadata = item["metadata"]
                for counted in BOOKKEEPING:
                    metadata.pop(counted, None)
                metadata.setdefault("annotations", {}).pop("deployment.kubernetes.io/revision", "")
                item.pop("status", None)
                found[path.rpartition("/")[2], metadata.get("namespace"), metadata["name"]] = item
        ours = [
            key for key in found if re.search("corepy|dns", key[2]) and key[0::2] not in KUBE_DNS
        ]
        return {key: found[key] for key in ours}

    def clear(self):
        for kind, namespace, name in self.snapshot():
            root = next(path for path in COLLECTIONS if path.endswith(f"/{kind}"))
            scope = f"namespaces/{namespace}/" if namespace else ""
            self.api.call("DELETE", f"{root.removesuffix(kind)}{scope}{kind}/{name}")
        self.api.call("DELETE", "/api/v1/nodes")
        for namespace in ("kube-system", "default"):
            self.api.call("DELETE", f"/apis/apps/v1/namespaces/{namespace}/replicasets")
            self.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods")
            self.api.call("DELETE", f"/api/v1/namespaces/{namespace}/serviceaccounts")
