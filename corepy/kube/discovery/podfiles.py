"""A stand-in for a DNS pod on this machine: its files under a folder, and its variables."""

import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Self

from ...redaction import find_secrets
from .deployment import DnsDeployment
from .mounts import Mounts

_ABSOLUTE_PATH = re.compile(r'(?<![^\s"])(?=/[\w.*])')


class PodFiles:
    def __init__(self, server: DnsDeployment, mounts: Mounts, folder: str | Path) -> None:
        """Write the files into `folder`, which stands for the pod's root."""
        self.root, flags = os.path.realpath(folder), server.flags()
        self.corefile: str = self.root + flags.conf
        """Where the Corefile is on this machine."""
        self.overlay = self.root + server.absolute(flags.overlay) if flags.overlay else None
        for name, data in mounts.files.items():
            if name in mounts.origins:  # it may be imported, and name further files
                text = self.moved(data.decode(errors="surrogateescape"))
                data = text.encode(errors="surrogateescape")
            path = Path(self.root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        self._working = Path(self.root + server.absolute("."))
        self._working.mkdir(parents=True, exist_ok=True)
        self._variables = {name: self.moved(value) for name, value in mounts.environment.items()}

    def moved(self, text: str) -> str:
        """A Corefile's text, with its absolute paths leading into the folder."""
        keys = {start for start, _ in find_secrets(text)}  # base64 may begin with a slash
        return _ABSOLUTE_PATH.sub(lambda at: "" if at.start() in keys else self.root, text)

    def as_in_pod(self, text: str) -> str:
        return text.replace(self.root, "")

    @contextmanager
    def inside(self) -> Iterator[Self]:
        """While this lasts, the process has the container's working directory and environment."""
        own = dict(os.environ)
        os.environ.clear()
        try:
            os.environ.update(self._variables)
            with chdir(self._working):
                yield self
        finally:
            os.environ.clear()
            os.environ.update(own)
