"""A Deployment that runs CoreDNS or corepy."""

import argparse
import posixpath
from dataclasses import dataclass
from typing import Any

from ..client import Object, Ref
from ..errors import DiscoveryError


@dataclass(frozen=True)
class DnsDeployment:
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
    def ready(self) -> int:
        return int(self.deployment.get("status", {}).get("readyReplicas", 0))

    @property
    def image(self) -> str:
        return str(self.container["image"])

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
        raise DiscoveryError(
            f"{self.ref} has no container {self.container_name}; give it that name"
        )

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
            raise DiscoveryError(f"{self.ref}: {error}; fix the container's args") from None
        flags.conf, flags.unknown = self.absolute(flags.conf), unknown
        return flags


_USUAL_POD = {
    "containers": [
        {
            "name": "coredns",
            "args": ["-conf", "/etc/coredns/Corefile"],
            "volumeMounts": [
                {"name": "config", "mountPath": "/etc/coredns"},
                {"name": "custom", "mountPath": "/etc/coredns/custom"},
            ],
        }
    ],
    "volumes": [
        {"name": "config", "configMap": {"name": "coredns"}},
        {"name": "custom", "configMap": {"name": "coredns-custom", "optional": True}},
    ],
}
USUAL = DnsDeployment(
    {
        "metadata": {"namespace": "kube-system", "name": "coredns"},
        "spec": {"template": {"spec": _USUAL_POD}},
    },
    "coredns",
)
"""Where most clusters keep their Corefile, for a user who may read that and no Deployment."""
