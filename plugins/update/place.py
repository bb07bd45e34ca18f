"""The `store` option: where a zone's changes are kept."""

import hashlib
import logging
import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from corepy import Block, ConfigError, Directive, run_at_once

from ..shared.interfaces import ClusterSource
from .journal import read_journal
from .on_disk import DiskStore
from .store import Store

if TYPE_CHECKING:
    from corepy.kube import Source
    from corepy.kube.kinds import Right

NAME = "corepy-updates"
"""Of the default folder, and the start of a ConfigMap's."""
DEFAULT_VARIABLE = "COREPY_UPDATE_STORE"
"""`corepy up` sets it to cluster."""
_KINDS = ("disk", "cluster", "memory")
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_OTHER_WAYS = (
    "write store disk FOLDER with a folder that this server alone can write, store cluster in a "
    "pod, or store memory to lose the changes at a restart"
)


@dataclass(frozen=True)
class Place:
    """In memory. Zones whose places are equal share their changes."""

    origin: str
    view: str
    use: Directive = field(compare=False)

    def __str__(self) -> str:
        return "memory"

    def check(self, block: Block) -> None:
        """Refuse what `corepy check` can tell would fail."""

    def rights(self) -> list["Right"]:
        return []

    async def open(self, block: Block, log: logging.Logger) -> Store:
        return await block.share(self, partial(Store, self.origin))


@dataclass(frozen=True)
class OnDisk(Place):
    path: Path
    is_beside_corefile: bool = field(compare=False)

    def __str__(self) -> str:
        return str(self.path)

    def check(self, block: Block) -> None:
        if self.is_beside_corefile and not block.configuration.path.is_file():
            return  # The Corefile came from elsewhere, so its folder is not known.
        folder = next(filter(os.path.exists, self.path.parents))
        try:
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                if folder in self.path.parents[:2] or not folder.is_dir():
                    raise OSError(0, f"{folder} is not a writable folder")
                missing = f"{self.path.parent} does not exist here"
                block.warn(self.use, f"{missing}; it must where the server runs")
            if self.path.exists():
                warn = partial(block.warn, self.use)
                run_at_once(read_journal(self.path.read_bytes(), self.origin, str(self), warn))
                if not os.access(self.path, os.W_OK):
                    raise OSError(0, "it is not writable")
        except OSError as error:
            raise self._refusal(error) from None

    async def open(self, block: Block, log: logging.Logger) -> Store:
        try:
            return await block.share(self, partial(DiskStore, self.origin, self.path, log))
        except OSError as error:
            raise self._refusal(error) from None

    def _refusal(self, error: OSError) -> ConfigError:
        return self.use.error(f"cannot keep updates in {self}: {error.strerror}", _OTHER_WAYS)


@dataclass(frozen=True)
class InCluster(Place):
    name: str
    source: "Source"

    def __str__(self) -> str:
        return f"the ConfigMap {self.name}"

    def rights(self) -> list["Right"]:
        from corepy.kube.kinds import Right

        verbs = "create", "get", "list", "patch", "watch"
        return [Right("", "configmaps", verb, self.name) for verb in verbs]

    async def open(self, block: Block, log: logging.Logger) -> Store:
        from corepy.kube.watch.from_api import open_feed

        from .in_cluster import ClusterStore

        try:
            feed = await block.share((NAME, self.source), partial(open_feed, self.source, log))
        except ConfigError as error:
            cause = f"cannot keep updates in the cluster: {error.file}: {error.cause}"
            fix = "add kubernetes with a kubeconfig to this block, or write store disk"
            raise self.use.error(cause, fix) from None
        return await block.share(self, partial(ClusterStore, self.origin, self.name, feed, log))


def read_place(use: Directive, block: Block, origin: str) -> Place:
    """Call it from `link` on."""
    usual = "memory" if block.host.is_temporary else "disk"
    if option := use.option("store"):
        kind = option.choice(0, _KINDS)
        option.expect(1, 2 if kind == "disk" else 1, "disk [FOLDER]|cluster|memory")
    elif (kind := os.environ.get(DEFAULT_VARIABLE) or usual) not in _KINDS:
        raise use.error(f"${DEFAULT_VARIABLE} is {kind!r}", f"set one of {', '.join(_KINDS)}")
    zone, stem = (origin, block.view, option or use), _stem(origin, block.view)
    if kind == "memory":
        return Place(*zone)
    if kind == "cluster":
        from corepy.kube import Source

        cluster = block.find(ClusterSource) if option else None
        source = cluster.source if cluster and not cluster.source.manifests else Source()
        return InCluster(*zone, f"{NAME}-{stem}", source)
    named = option.text(1, None) if option else None
    # Not the working directory: a start from another one must find the journal.
    is_beside_corefile = named is None and not block.root.parts
    home = block.configuration.path.parent if is_beside_corefile else block.root
    path = home / (named or NAME) / f"{stem}.journal"
    return OnDisk(*zone, Path(os.path.realpath(path)), is_beside_corefile)


def _stem(origin: str, view: str) -> str:
    """Fit for the name of a file and of an object, and different for each zone and view."""
    name = origin.removesuffix(".")
    if not view and len(name) <= 200 and re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        return name
    words = re.findall(r"[a-z0-9]+", f"{name} {view.lower()}"[:200])
    return "-".join([*words, hashlib.sha256(f"{origin} {view}".encode()).hexdigest()[:10]])
