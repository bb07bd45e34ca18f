"""What objects of all kinds have."""

from typing import Annotated

from msgspec import Meta, Struct, field

from .origin import Origin

Labels = dict[str, str]
PortNumber = Annotated[int, Meta(ge=0, le=65535)]


def key(namespace: str, name: str) -> str:
    """An object's key among those of its kind: `web.shop`."""
    return f"{name}.{namespace}"


class Part(Struct, rename="camel", kw_only=True, omit_defaults=True):
    """Any piece of an object. Fields that are not declared are passed over."""


class Reference(Part):
    kind: str = ""
    name: str = ""


class Annotations(Part):
    helm_hook: str = field(default="", name="helm.sh/hook")
    changed_at: str = field(default="", name="endpoints.kubernetes.io/last-change-trigger-time")


class Metadata(Part):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    labels: Labels = {}
    annotations: Annotations | None = None
    deletion_timestamp: str | None = None
    owner_references: list[Reference] = []


class Object(Part):
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    # None for an object that was derived, or read from a cluster.
    origin: Origin | None = field(default=None, name="corepy.origin")

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        return key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")


class Namespace(Object):
    pass
