"""What one plugin needs of another, apart from the cluster, which `corepy.kube` describes.

The provider declares one with `@provides`, and the user asks with `block.find`. Those that are
`runtime_checkable` need no declaration, for the plugins of other authors take part in them.
"""

import ssl
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TextIO, TypeVar, runtime_checkable

from corepy import Block, Directive, Handler, Peer, Record, Request, Response, Zones

if TYPE_CHECKING:
    from corepy.kube import Source

T = TypeVar("T")


@runtime_checkable
class MetadataProvider(Protocol):
    """For `metadata`."""

    replayable: bool

    def provide_metadata(self, request: Request) -> None: ...


@runtime_checkable
class SearchPathProvider(Protocol):
    """For `autopath`."""

    def search_path(self, request: Request) -> Sequence[str]: ...


class SigningKeys(Protocol):
    """`tsig`, for `update`."""

    key_names: frozenset[str]
    """Those that the block itself defines."""

    @property
    def zones(self) -> Zones: ...
    def knows(self, key_name: str) -> bool: ...


class AccessList(Protocol):
    """`acl`, for a plugin in front of it whose answers it must guard too."""

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]: ...


class ClusterZones(Protocol):
    """`kubernetes`, for a plugin that needs only its zones, and so need not load `corepy.kube`."""

    @property
    def zones(self) -> Zones: ...
    @property
    def primary_zone(self) -> str:
        """The first that is not a reverse zone."""

    def has_namespace(self, name: str) -> bool: ...
    def why_denied(self, name: str, type: str) -> str | None:
        """CODE: REASON if it has no such record, and empty if it has. None if it cannot say."""


class ClusterSource(Protocol):
    """`kubernetes`, for a plugin whose connection to the same cluster must outlive a reload."""

    @property
    def source(self) -> "Source": ...


class ExternalZone(Protocol):
    def transfer(self, zone: str) -> Iterable[Record] | None: ...
    def serve(self, request: Request, next: Handler) -> Awaitable[Response]: ...


class ExternalPublisher(Protocol):
    """`kubernetes`, for `k8s_external`."""

    def external(
        self, zones: Zones, fallthrough: Zones, ttl: int, apex: str, headless: bool
    ) -> ExternalZone: ...


class HostNames(Protocol):
    """`hosts`, for a plugin in front of it that may hide its names."""

    def names(self) -> Iterable[str]: ...


class DevNames(Protocol):
    """`ingress`, for `control`: a fault in front of one of its names has blocked no leak."""

    def publishes(self, request: Request) -> bool: ...


class ExchangeTap(Protocol):
    """`dnstap`, for `forward`."""

    def tap_forwarded_exchange(
        self,
        request: Request,
        protocol: str,
        local: Peer | None,
        upstream: Peer,
        started: int,
        reply: bytes | None,
    ) -> None:
        """`started` is in nanoseconds."""


class Configured(Protocol):
    """Any plugin, as the place of a warning."""

    block: Block
    directive: Directive


class Certificates(Configured, Protocol):
    """`tls`, for the encrypted transports."""

    paths: list[Path]
    client_auth: str
    keylog: TextIO | None

    def context(self, protocols: tuple[str, ...]) -> ssl.SSLContext | None: ...
    def follow(self, key: Hashable, make: Callable[[], T]) -> T | None: ...
