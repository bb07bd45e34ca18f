"""What is known of a cluster, and what could not be read."""

from dataclasses import dataclass, field

from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import FieldPath, Object, Pod, Workload


@dataclass
class Facts:
    inventory: Inventory
    namespace: str
    """Where the question is asked from."""
    live: bool = False
    """They come from an API server, so nothing in them is derived."""
    unchecked: list[str] = field(default_factory=list)
    partly_read: dict[str, set[str]] = field(default_factory=dict)
    """For each kind that could not be listed everywhere, the namespaces where it could."""

    def knows(self, kind: str, namespace: str) -> bool:
        return namespace in self.partly_read.get(kind, (namespace,))

    def made_up(self, pod: Pod) -> bool:
        return not self.live and pod.origin is None

    def owner_of(self, pod: Pod) -> Workload | None:
        return self.inventory.owner_of(pod)

    def written_in(self, pod: Pod, *path: str) -> tuple[Object, FieldPath]:
        """Where to change a field of a pod: in its workload's template, if it has one."""
        owner = self.owner_of(pod)
        return (owner, (*owner.spec_path, "template", *path)) if owner else (pod, path)
