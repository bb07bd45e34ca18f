"""A client for the `control` plugin of one server, or of several at once."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, Self
from urllib.parse import urlencode

import msgspec

from .endpoint import ControlError, Endpoint

DEFAULT_ADDRESS = "127.0.0.1:8153"
Span = float | str | timedelta
Clients = str | IPv4Address | IPv4Network | IPv6Address | IPv6Network


class LoggedQuery(msgspec.Struct, frozen=True):
    name: str
    type: str
    rcode: str | None
    """None if the query was dropped."""
    answers: list[str]
    plugin: str
    client: str
    pod: str | None
    namespace: str | None
    transport: str
    truncated: bool
    replayed: bool
    time: float
    duration: float
    server: str


class Change:
    """Records or a fault that are in force. As a context manager, it ends with the block."""

    def __init__(self, made: list[tuple[Endpoint, str]]) -> None:
        self._made = made

    def remove(self) -> None:
        made, self._made = self._made, []
        _delete(made)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.remove)


class ControlClient:
    """Applies each change to all servers or to none, and merges their journals.

    An address is HOST:PORT. A mapping gives its addresses names, such as those of pods.
    """

    def __init__(
        self,
        *addresses: str | Iterable[str] | Mapping[str, str],
        token: str | None = None,
        timeout: float = 10,
    ) -> None:
        named: dict[str, str] = {}
        for given in addresses or (DEFAULT_ADDRESS,):
            group = [given] if isinstance(given, str) else given
            named.update(group if isinstance(group, Mapping) else {a: a for a in group})
        if not named:
            raise ValueError("the list of addresses is empty")
        self._endpoints = [Endpoint(*pair, token, timeout) for pair in named.items()]

    def add_record(self, record: str, *more: str) -> Change:
        """Override or add a name, with zone-file lines such as "db.test. 5 IN A 192.0.2.9"."""
        return self._add("/records", [{"record": line} for line in (record, *more)])

    def fault(
        self,
        name: str,
        *,
        rcode: str | int | None = None,
        delay: Span | None = None,
        drop: bool = False,
        truncate: bool = False,
        type: str | int | None = None,
        client: Clients | None = None,
        namespace: str | None = None,
        probability: float | None = None,
        seed: int | None = None,
        count: int | None = None,
        duration: Span | None = None,
    ) -> Change:
        """Give rcode, delay, drop or truncate. Times are seconds, "200ms" or a timedelta."""
        effect = {"rcode": rcode, "delay": delay, "drop": drop, "truncate": truncate}
        scope = {"name": name, "type": type, "client": client, "namespace": namespace}
        extent = {"probability": probability, "seed": seed, "count": count, "duration": duration}
        return self._add("/faults", [{**effect, **scope, **extent}])

    def records(self) -> list[dict[str, Any]]:
        return self._gather("/records")

    def faults(self) -> list[dict[str, Any]]:
        """Those in force, on each server, with their `hits` so far."""
        return self._gather("/faults")

    def queries(
        self,
        name: str | None = None,
        type: str | int | None = None,
        *,
        client: Clients | None = None,
        since: float | str | datetime | None = None,
    ) -> list[LoggedQuery]:
        """The queries of all servers, oldest first."""
        since = since.timestamp() if isinstance(since, datetime) else since
        filters = {"name": name, "type": type, "client": client, "since": since}
        given = urlencode({word: value for word, value in filters.items() if value is not None})
        found = msgspec.convert(self._gather(f"/queries?{given}"), list[LoggedQuery])
        return sorted(found, key=lambda query: query.time)

    def clear_records(self) -> None:
        self._clear("/records")

    def clear_faults(self) -> None:
        self._clear("/faults")

    def clear_queries(self) -> None:
        self._clear("/queries")

    def reset(self) -> None:
        """Remove all records and faults, whoever added them, and empty the journals."""
        self._clear("/faults", "/records", "/queries")

    def _add(self, path: str, bodies: list[dict[str, Any]]) -> Change:
        made: list[tuple[Endpoint, str]] = []
        try:
            for endpoint in self._endpoints:
                for body in bodies:
                    made.append((endpoint, f"{path}/{endpoint.call('POST', path, body)['id']}"))
        except BaseException:
            with suppress(ControlError):
                _delete(made)
            raise
        return Change(made)

    def _gather(self, path: str) -> list[dict[str, Any]]:
        return [
            item | {"server": endpoint.label}
            for endpoint in self._endpoints
            for item in endpoint.call("GET", path)
        ]

    def _clear(self, *paths: str) -> None:
        _delete([(endpoint, path) for endpoint in self._endpoints for path in paths])


def _delete(things: list[tuple[Endpoint, str]]) -> None:
    """A server that is gone must not leave a fault behind on the others: try all, then raise."""
    with ExitStack() as calls:
        for endpoint, path in reversed(things):
            calls.callback(endpoint.call, "DELETE", path)
