"""Which pods a record or a fault acts on."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from corepy.kube import ClientPod, Selector


class Scope(NamedTuple):
    namespace: str | None = None
    selector: "Selector | None" = None

    @property
    def narrowness(self) -> int:
        """0 for every client, pod or not."""
        return 2 * (self.namespace is not None) + (self.selector is not None)

    def covers(self, pod: "ClientPod") -> bool:
        namespace, selector = self
        return namespace in (None, pod.namespace) and (
            selector is None or selector.matches(pod.labels)
        )
