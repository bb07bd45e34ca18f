"""What a feed fills: a table for each resource."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from ..kinds import Right, group_of
from ..model import Metadata, Object, key
from ..selectors import Selector

if TYPE_CHECKING:
    from ..client import KubeClient

Item = TypeVar("Item", bound=Object)
Entry = TypeVar("Entry")


class Document(Object):
    """An object of any kind, whole."""

    body: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies an empty default

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Document":
        """Only the API checks every kind's fields, so one of the wrong type counts as absent."""
        written = body.get("metadata")

        def field(name: str, absent: Any) -> Any:
            value = written.get(name) if isinstance(written, dict) else None
            return value if isinstance(value, type(absent)) else absent

        metadata = Metadata(
            name=field("name", ""),
            namespace=field("namespace", ""),
            resource_version=field("resourceVersion", ""),
            labels=field("labels", {}),
        )
        return cls(metadata=metadata, body=body)


def table_key(namespace: str, name: str) -> str:
    return key(namespace, name) if namespace else name


class Table(Generic[Item, Entry]):
    """The objects of one kind, each turned into the entry that its reader needs."""

    def __init__(
        self,
        selector: Selector,
        convert: Callable[[Item], Entry | None],
        changed: Callable[[str, Entry | None, Entry | None], None],
    ) -> None:
        self.selector = selector
        self.entries: dict[str, Entry] = {}
        self.served = True
        """False while the API server is known not to have the kind."""
        self._convert = convert
        self._changed = changed

    def read(self, item: Item) -> tuple[str, Entry | None]:
        """An object's key and entry. One that the label selector rejects has no entry."""
        metadata = item.metadata
        entry = self._convert(item) if self.selector.matches(metadata.labels) else None
        return table_key(metadata.namespace, metadata.name), entry

    def put(self, item: Item) -> None:
        """Add or replace an object."""
        self.set(*self.read(item))

    def delete(self, namespace: str, name: str) -> None:
        self.set(table_key(namespace, name), None)

    def set(self, key: str, new: Entry | None) -> None:
        old = self.entries.get(key)
        if old == new:
            return
        if new is None:
            del self.entries[key]
        else:
            self.entries[key] = new
        self._changed(key, old, new)


@dataclass(frozen=True, eq=False)
class Resource:
    api_version: str
    kind: str
    name: str
    """Its plural, as in URLs and RBAC rules."""
    shape: type[Object]
    """A class of the model, or Document for a kind that the API server may not have."""
    table: Table[Any, Any]
    field_selector: str = ""
    on_event: Callable[[Any], None] | None = None
    """Gets each object that a live watch delivers."""
    namespace: str = ""
    """Without one, the objects of all namespaces."""

    @property
    def rights(self) -> list[Right]:
        return [Right(group_of(self.api_version), self.name, verb) for verb in ("list", "watch")]


class Feed(Hashable, Protocol):
    """A source of objects."""

    @property
    def client(self) -> "KubeClient | None": ...

    def filling(
        self, resources: Sequence[Resource], on_synced: Callable[[], None]
    ) -> AbstractAsyncContextManager[None]:
        """Keep their tables up to date. `on_synced` is called once all are first complete."""
