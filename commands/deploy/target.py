"""The cluster's CoreDNS Deployment."""

import argparse
import posixpath
from dataclasses import dataclass
from typing import Any

from .cluster import Cluster, Object, Ref
from .errors import DeployError

SYSTEM = "kube-system"
SERVER = "corepy.test/server"
"""A label on corepy's pods: the command that started them, `up` or `install`."""


@dataclass(frozen=True)
class Target:
    deployment: Object
    container_name: str

    @property
    def namespace(self) -> str:
        return str(self.deployment["metadata"]["namespace"])

    @property
    def ref(self) -> Ref:
        return Ref("Deployment", self.namespace, self.deployment["metadata"]["name"])

    @property
    def replicas(self) -> int:
        return int(self.deployment["spec"]["replicas"])

    @property
    def selector(self) -> str:
        """It matches this Deployment's pods, and any others with all of their labels."""
        labels = self.deployment["spec"]["template"]["metadata"]["labels"]
        return ",".join(f"{key}={value}" for key, value in labels.items())

    @property
    def pod(self) -> Any:
        return self.deployment["spec"]["template"]["spec"]

    @property
    def container(self) -> Any:
        for container in self.pod["containers"]:
            if container["name"] == self.container_name:
                return container
        raise DeployError(f"{self.ref} has no container {self.container_name}; give it that name")

    @property
    def folder(self) -> str:
        """The container's working directory."""
        return str(self.container.get("workingDir", "/"))

    def absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join("/", self.folder, path)).lstrip("/")

    def flags(self) -> argparse.Namespace:
        """The server's command line. `conf` is a path in the pod; `unknown` has what is left."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-conf", "--conf", default="Corefile")
        parser.add_argument("-dns.port", "--dns.port", "-p", "--p", dest="port", default="53")
        parser.add_argument("-overlay", "--overlay")
        parser.add_argument("-pidfile", "--pidfile")
        parser.add_argument("-quiet", "--quiet", action="store_true")
        words = [*self.container.get("command", [])[1:], *self.container.get("args", [])]
        try:
            flags, unknown = parser.parse_known_args(words)
        except argparse.ArgumentError as error:
            raise DeployError(f"{self.ref}: {error}; fix the container's args") from None
        flags.conf, flags.unknown = self.absolute(flags.conf), unknown
        return flags


async def find_target(cluster: Cluster) -> Target:
    deployments = await cluster.find_if_allowed("Deployment")
    deployments = deployments or await cluster.find("Deployment", SYSTEM)
    found = [
        Target(deployment, container["name"])
        for deployment in deployments
        for container in deployment["spec"]["template"]["spec"]["containers"]
        if container["name"] == "coredns" or is_coredns_image(container.get("image", ""))
    ]
    best = max(map(_likelihood, found), default=(False, False))
    if not any(best):
        others = "".join(f" {target.ref} is not labelled as the cluster's DNS." for target in found)
        raise DeployError(
            f"the context {cluster.context} has no CoreDNS Deployment to take over.{others} "
            "Choose another with --context, or run corepy beside its DNS: kubectl apply -k deploy"
        )
    first, *rivals = [target for target in found if _likelihood(target) == best]
    if rivals:
        names = " and ".join(str(target.ref) for target in (first, *rivals))
        raise DeployError(f"{names} all run CoreDNS; leave the label k8s-app on only one of them")
    return first


def is_coredns_image(image: str) -> bool:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0].endswith("coredns")


def _likelihood(target: Target) -> tuple[bool, bool]:
    labels = target.deployment["metadata"].get("labels", {})
    labelled = labels.get("k8s-app") in ("kube-dns", "coredns")
    return labelled or "kubernetes.io/cluster-service" in labels, target.namespace == SYSTEM
