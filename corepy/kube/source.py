"""Where Kubernetes objects come from."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """Where the objects come from. With nothing set, it is the cluster that corepy runs in."""

    manifests: tuple[Path, ...] = ()
    namespace: str = "default"
    """For the objects of the manifests that name none."""
    kubeconfig: Path | None = None
    context: str | None = None
    endpoint: str | None = None
    tls: tuple[Path, Path, Path] | None = None
    """The client's certificate, its key, and the certificate authority."""
    qps: float = 0
    burst: int = 0
    max_inflight: int = 0
