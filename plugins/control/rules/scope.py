"""Which pods a record or a fault acts on."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from corepy.kube import Selector


class Scope(NamedTuple):
    namespace: str | None = None
    selector: "Selector | None" = None

    @property
    def narrowness(self) -> int:
        """0 for every client, pod or not."""
        return 2 * (self.namespace is not None) + (self.selector is not None)

    def covers(self, pod: Any) -> bool:
        """`pod` is the kubernetes plugin's, or None for any other client."""
        namespace, selector = self
        if pod is None:
            return namespace is None and selector is None
        return namespace in (None, pod.namespace) and (
            selector is None or selector.matches(pod.labels)
        )


EVERYONE = Scope()
