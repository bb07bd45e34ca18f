"""A cluster with CoreDNS in it, and the commands as a user runs them."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from corepy.cli import main
from corepy_commands.deploy.cluster import Cluster
from tests.install.distributions import container_of
from tests.lab.sandbox import RBAC

HELLO = Path(__file__).with_name("hello.py")
IMAGE = "corepy:dev"
EVERYTHING = ("--plugin", HELLO, "--control")
BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
COLLECTIONS = (
    "/apis/apps/v1/deployments",
    "/api/v1/configmaps",
    f"/apis/{RBAC}/v1/clusterroles",
    f"/apis/{RBAC}/v1/clusterrolebindings",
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

    def install(self, *flags, image=IMAGE):
        return self._succeed("install", "--image", image, *flags)

    def uninstall(self):
        return self._succeed("uninstall")

    def up(self, *flags, image=IMAGE):
        return self._succeed("up", "--image", image, *flags, waits=True)

    def down(self):
        return self._succeed("down", waits=True)

    def _succeed(self, *words, waits=False):
        code, text = self.run(*words, "--yes", *([] if waits else ["--no-wait"]))
        assert code == 0, text
        return text

    def refusal(self, *flags):
        """What an install says when it fails, having changed nothing."""
        before = self.snapshot()
        code, text = self.run("install", "--image", IMAGE, "--yes", "--no-wait", *flags)
        assert code == 1, text
        assert self.snapshot() == before
        return text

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
        ours = [key for key in found if re.search("corepy|(?<!kube-)dns", key[2])]
        return {key: found[key] for key in ours}

    def clear(self):
        for kind, namespace, name in self.snapshot():
            root = next(path for path in COLLECTIONS if path.endswith(f"/{kind}"))
            scope = f"namespaces/{namespace}/" if namespace else ""
            self.api.call("DELETE", f"{root.removesuffix(kind)}{scope}{kind}/{name}")
        for namespace in ("kube-system", "default"):
            self.api.call("DELETE", f"/apis/apps/v1/namespaces/{namespace}/replicasets")
            self.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods")
            self.api.call("DELETE", f"/api/v1/namespaces/{namespace}/serviceaccounts")
