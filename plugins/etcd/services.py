"""SkyDNS's layout: www.example.org is the key /skydns/org/example/www, and all keys below it."""

from contextlib import suppress
from itertools import takewhile
from typing import Annotated, Any

import msgspec

from corepy import Record, Steps, encode_name, run_between_queries

from ..shared.networks import pack_address
from .client import EtcdClient, EtcdError, Pair

DEFAULT_TTL, DEFAULT_PRIORITY = 300, 10
MAX_LEASES = 64
"""That one query asks the time of. Records under further leases get the least TTL."""
_WILDCARDS = ("*", "any")


class Service(msgspec.Struct):
    """A key's value."""

    host: str = ""
    port: int = 0
    priority: int = 0
    weight: int = 0
    text: str = ""
    mail: bool = False
    ttl: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    targetstrip: int = 0
    group: str = ""
    # The rest is not from the value.
    labels: list[str] = []
    """Of the key, from the top down."""
    address: bytes = b""
    """The host, if it is an IP address."""

    @property
    def is_alias(self) -> bool:
        return not (self.address or self.text)

    @property
    def target(self) -> str:
        """What an SRV, MX or NS record points to. An address goes by the name of its key."""
        labels = self.labels[::-1] if self.address else self.host.removesuffix(".").split(".")
        return ".".join(labels[max(self.targetstrip, 0) :] or labels) + "."

    def address_record(self, name: str) -> Record:
        return Record(name, "A" if len(self.address) == 4 else "AAAA", self.ttl, self.address)


class Directory:
    """The services in etcd, for one query."""

    def __init__(self, client: EtcdClient, prefix: str, lease_ttls: tuple[int, int]) -> None:
        self._client, self._prefix, self._lease_ttls = client, prefix, lease_ttls
        self._leases: dict[str | int, int] = {}

    async def find(
        self, name: str, exact: bool = False, text: bool = False
    ) -> list[Service] | None:
        """None if there is no key for the name. Only with `text` may a service lack a host."""
        async with self._client.turns:
            return await self._find(name, exact, text)

    async def _find(self, name: str, exact: bool, text: bool) -> list[Service] | None:
        labels = name.split(".")[-2::-1] if name != "." else []
        fixed = list(takewhile(lambda label: label not in _WILDCARDS, labels))
        key = "/".join([self._prefix, *fixed])
        pairs = [] if exact else await self._client.get(key + "/")
        if not pairs and not (key and (pairs := await self._client.get(key))):
            return None
        found = await run_between_queries(self._read(pairs, labels if fixed != labels else []))
        wanted = [(s, lease) for s, lease in found if s.host or (text and s.text)]
        for service, lease in wanted:
            limits = [service.ttl, await self._lease_ttl(lease) if lease else 0]
            service.ttl = min(filter(None, limits), default=DEFAULT_TTL)
        return _one_group([service for service, _ in wanted])

    def _read(self, pairs: list[Pair], pattern: list[str]) -> Steps[list[tuple[Service, Any]]]:
        found = []
        for pair in pairs:
            key = pair.key.decode(errors="replace")
            labels = [label for label in key.removeprefix(self._prefix).split("/") if label]
            if len(labels) >= len(pattern) and all(
                want in (*_WILDCARDS, label) for want, label in zip(pattern, labels, strict=False)
            ):
                found.append((_decode(key, pair.value, labels), pair.lease))
            yield
        return found

    async def _lease_ttl(self, lease: str | int) -> int:
        least, most = self._lease_ttls
        if lease not in self._leases and len(self._leases) < MAX_LEASES:
            self._leases[lease] = await self._client.seconds_left(lease)
        return min(max(self._leases.get(lease, 0), least), most)


def _decode(key: str, value: bytes, labels: list[str]) -> Service:
    try:
        # Go, which these values are written for, reads names in any case and skips a null.
        fields = msgspec.json.decode(value, type=dict[str, Any])
        given = {name.lower(): field for name, field in fields.items() if field is not None}
        service = msgspec.convert(given | {"labels": labels, "address": b""}, Service)
        encode_name(service.host)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise EtcdError(f"the value of {key!r} is not a SkyDNS service: {error}") from None
    service.priority = service.priority or DEFAULT_PRIORITY
    with suppress(ValueError):
        service.address = pack_address(service.host)
    return service


def _one_group(services: list[Service]) -> list[Service]:
    """If the highest keys agree on a group, the services of other groups are left out."""
    top = min((len(service.labels) for service in services), default=0)
    groups = {service.group for service in services if len(service.labels) == top} - {""}
    return [s for s in services if s.group in ("", *groups)] if len(groups) == 1 else services
