"""The Corefile that a diagnosis assumes, cut down to what can be run anywhere without harm."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from corepy import Corefile, Directive, ServerBlock, file_stamp, parse_corefile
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

# These open no socket and run no code of the Corefile's, or have a stand-in.
_RUN = frozenset(
    "acl any dns64 file forward grpc hosts k8s_external kubernetes local metadata rewrite root "  # noqa: SIM905
    "template view".split()
)
# These do not decide whether a name resolves.
_IDLE = frozenset(
    "autopath bind bufsize cache cancel chaos debug dnssec dnstap errors header health "  # noqa: SIM905
    "loadbalance log loop minimal multisocket nsid pprof prometheus ready reload timeouts tls "
    "trace transfer".split()
)
_MOUNT = "/etc/coredns/"


@dataclass
class Setup:
    corefile: Corefile
    path: Path
    title: str
    assumed: bool = False
    """Nobody gave a Corefile, so there is no line to point at."""
    scratch: Path | None = None
    """For a cluster's Corefile, where its ConfigMaps are copied. No other file here is its."""
    skipped: list[tuple[ServerBlock, str]] = field(default_factory=list)
    """What each block does that is not done here."""

    def __post_init__(self) -> None:
        for block in self.corefile.blocks:
            block.directives = [x for x in list(block.directives) if self._keeps(block, x)]

    def place(self, directive: Directive | ServerBlock) -> Place | None:
        return None if self.assumed else Place(self.shown(directive.file), directive.line)

    def shown(self, text: str) -> str:
        """With paths as the server's pod has them."""
        return text.replace(f"{self.scratch}/", _MOUNT) if self.scratch else text

    def manifests(self) -> list[Path]:
        """The paths of the `manifests` options."""
        directives = (x for block in self.corefile.blocks for x in block.directives)
        options = (y for x in directives if x.name == "kubernetes" for y in x.options)
        paths = (path for option in options if option.name == "manifests" for path in option.args)
        return [self.path.parent / path for path in dict.fromkeys(paths)]

    def _keeps(self, block: ServerBlock, directive: Directive) -> bool:
        name, where = directive.name, self.place(directive)
        if name in ("hosts", "file") and not self._has_file(block, directive):
            if directive.args:
                missing = self.shown(directive.args[0])
                self.skipped.append((block, f"{where}: {name} reads {missing}, which is not here"))
            directive.args[:1] = [os.devnull]
            return name == "hosts"  # It may have lines of its own.
        if name not in _RUN | _IDLE:
            self.skipped.append((block, f"{where}: {name} was not run, and may change the answer"))
        return name in _RUN

    def _has_file(self, block: ServerBlock, directive: Directive) -> bool:
        root = next((x.args[0] for x in block.directives if x.name == "root" and x.args), "")
        path = Path(os.path.realpath(Path(root, directive.text(0, "/etc/hosts"))))
        own = self.scratch is None or path.is_relative_to(self.scratch)
        return own and file_stamp(path) is not None


def assumed() -> Setup:
    path = Path("Corefile")
    return Setup(parse_corefile(path, KUBEADM), path, "kubeadm's Corefile (assumed)", assumed=True)


def from_file(path: Path) -> Setup:
    return Setup(parse_corefile(path, checking=True), path, str(path))


def from_cluster(files: Mapping[str, str], scratch: Path) -> Setup:
    """`files` are by their path under /etc/coredns, and one of them is the Corefile."""
    scratch = scratch.resolve()
    for name, text in files.items():
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_text(text.replace(_MOUNT, f"{scratch}/"), encoding="utf-8")
    path = scratch / "Corefile"
    corefile = parse_corefile(path, checking=True)
    return Setup(corefile, path, "the cluster's Corefile", scratch=scratch)
