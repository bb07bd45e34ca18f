"""The plugin as commands use it: over objects that they give it, with no source of its own."""

from collections.abc import Iterable, Sequence
from typing import Any

from corepy.kube.manifests.inventory import Inventory
from corepy.kube.watch.snapshot import Snapshot
from corepy.kube.watch.table import Feed

from .plugin import Kubernetes
from .store import NO_BACKENDS

_DNS_SERVICE = "kube-dns.kube-system"


class OfflineKubernetes(Kubernetes):
    """Pass it to `build_configuration(plugins=...)`, and call `use_objects` before the start."""

    in_diagnosis = "run"

    def use_objects(
        self, inventory: Inventory, documents: Iterable[dict[str, Any]] | None = None
    ) -> None:
        """Watches get `documents` if they are given, and else the inventory's objects."""
        self._given = Snapshot(inventory, documents)

    @property
    def live(self) -> bool:
        return False

    def _check_source(self) -> None:
        """The directive's source is not used, so it need not be on this machine."""

    async def _open_feed(self) -> Feed:
        return self._given

    def _own_addresses(self) -> Sequence[str]:
        """Those of the cluster's DNS pod, not of this machine."""
        return [x.host for x, _ in self.store.backends.get(_DNS_SERVICE, NO_BACKENDS).ready()][:1]
