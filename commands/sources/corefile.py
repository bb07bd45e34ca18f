"""The Corefile that a diagnosis assumes: a file, a cluster's, or kubeadm's."""

from dataclasses import dataclass
from pathlib import Path

from corepy import Corefile, Directive, ServerBlock, parse_corefile
from corepy.kube.model import Place

KUBEADM = """.:53 {
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    forward . /etc/resolv.conf
}
"""
"""The part of kubeadm's Corefile that decides answers."""


@dataclass
class Setup:
    corefile: Corefile
    path: Path
    title: str
    assumed: bool = False
    """Nobody gave a Corefile, so there is no line to point at."""
    scratch: Path | None = None
    """For a cluster's Corefile, where its ConfigMaps are copied. No other file here is its."""

    def place(self, directive: Directive | ServerBlock) -> Place | None:
        return None if self.assumed else Place(self.shown(directive.file), directive.line)

    def shown(self, text: str) -> str:
        """With paths as the server's pod has them."""
        return text.replace(f"{self.scratch}/", "/") if self.scratch else text


def assumed(domain: str = "cluster.local") -> Setup:
    path, text = Path("Corefile"), KUBEADM.replace("cluster.local", domain)
    return Setup(parse_corefile(path, text), path, "kubeadm's Corefile (assumed)", assumed=True)


def from_file(path: Path) -> Setup:
    return Setup(parse_corefile(path, checking=True), path, str(path))
