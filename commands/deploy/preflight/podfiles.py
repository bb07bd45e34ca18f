"""A stand-in for the pod on this machine: its files under a scratch folder, and its variables."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from corepy.kube.discovery import DnsDeployment, Mounts

_FROM_THE_KUBELET = {
    "/etc/resolv.conf": b"nameserver 127.0.0.1\n",
    "/etc/hosts": b"127.0.0.1 localhost\n",
}
_ABSOLUTE_PATH = re.compile(r'(?<![^\s"])(?=/[\w.*])')


@dataclass(frozen=True)
class PodFiles:
    root: str
    corefile: str
    """Where the Corefile is on this machine."""

    def moved(self, text: str) -> str:
        """A Corefile's text, with its absolute paths leading into the scratch folder."""
        return _ABSOLUTE_PATH.sub(self.root, text)

    def as_in_pod(self, text: str) -> str:
        return text.replace(self.root, "")


@contextmanager
def pod_files(target: DnsDeployment, mounts: Mounts) -> Iterator[PodFiles]:
    """While this lasts, the process has the container's working directory and environment."""
    with tempfile.TemporaryDirectory() as folder:
        root = os.path.realpath(folder)
        pod = PodFiles(root, root + target.flags().conf)
        for name, data in (_FROM_THE_KUBELET | mounts.files).items():
            if name in mounts.origins:  # it may be imported, and name further files
                text = pod.moved(data.decode(errors="surrogateescape"))
                data = text.encode(errors="surrogateescape")
            path = Path(root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        working = Path(root + target.absolute("."))
        working.mkdir(parents=True, exist_ok=True)
        variables = {name: pod.moved(value) for name, value in mounts.environment.items()}
        with chdir(working), _environment(variables):
            yield pod


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    own = dict(os.environ)
    os.environ.clear()
    try:
        os.environ.update(values)
        yield
    finally:
        os.environ.clear()
        os.environ.update(own)
