"""`GET /queries`: the journal as JSON, made piece by piece so that queries need not wait."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any

import msgspec

from corepy import TC, Response, make_query, parse_duration, parse_integer

from . import fields
from .journal import Entry, Exchange
from .pattern import NamePattern

_SLICE_SECONDS = 0.002
_PIECE_BYTES = 1 << 16
_MAX_DECODED_BYTES = 1 << 20
_HEADER_SIZE = 12


@dataclass
class Filter:
    name: NamePattern | None = None
    type: str | None = None
    client: IPv4Network | IPv6Network | None = None
    pod: str | None = None
    namespace: str | None = None
    rcode: str | None = None
    since: float = 0
    after: int = 0

    def takes(self, entry: Entry) -> bool:
        exchange, client = entry.exchange, entry.client
        return (
            entry.time > self.since
            and self.type in (None, exchange.type)
            and self.rcode in (None, exchange.rcode)
            and self.pod in (None, client.pod)
            and self.namespace in (None, client.namespace)
            and (self.name is None or self.name.matches(exchange.name))
            and (self.client is None or ip_address(client.address) in self.client)
        )


def _moment(value: object) -> float:
    if (seconds := fields.number(value)) is not None:
        return seconds
    with suppress(ValueError):
        return time.time() - parse_duration(str(value))
    with suppress(ValueError):
        # The + of a time zone arrives as a space unless the client escaped it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) ", r"\1+", str(value)))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"{value!r:.100} is not Unix seconds, an RFC 3339 time or an age such as 30s")


FILTERS: dict[str, Callable[[object], Any]] = {
    "name": fields.name,
    "type": fields.query_type,
    "client": fields.network,
    "pod": fields.text,
    "namespace": fields.namespace,
    "rcode": fields.rcode,
    "since": _moment,
    "after": lambda value: parse_integer(str(value), 0, 2**63),
}


class Listing:
    def __init__(self, entries: Iterable[Entry], wanted: Filter) -> None:
        self._entries, self._wanted = entries, wanted
        self._rested = time.monotonic()
        self._decoded: dict[bytes, msgspec.Raw] = {}
        self._decoded_bytes = 0

    async def pieces(self) -> AsyncIterator[bytes]:
        piece, comma = bytearray(b"["), b""
        for entry in self._entries:
            if self._wanted.takes(entry):
                answers = await self._answers(entry.exchange)
                piece += comma + msgspec.json.encode(_describe(entry, answers))
                comma = b","
            if len(piece) > _PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
            await self._rest()
        yield bytes(piece + b"]\n")

    async def _rest(self) -> None:
        if time.monotonic() - self._rested > _SLICE_SECONDS:
            await asyncio.sleep(0)
            self._rested = time.monotonic()

    async def _answers(self, exchange: Exchange) -> msgspec.Raw:
        sent = exchange.sent
        if sent not in self._decoded:
            if self._decoded_bytes > _MAX_DECODED_BYTES:
                self._decoded, self._decoded_bytes = {}, 0
            lines = []
            for record in _response(sent).records()[0] if any(sent[6:8]) else ():
                lines.append(str(record._replace(name=record.name.lower())))
                await self._rest()
            self._decoded[sent] = msgspec.Raw(text := msgspec.json.encode(lines))
            self._decoded_bytes += len(text)
        return self._decoded[sent]


def _response(sent: bytes) -> Response:
    """A reply repeats its question, so the query need not be kept."""
    end = _HEADER_SIZE
    while sent[end]:
        end += sent[end] + 1
    type, klass = (int.from_bytes(sent[at : at + 2]) for at in (end + 1, end + 3))
    return Response.from_wire(sent, make_query(sent[_HEADER_SIZE : end + 1], type, klass))


def _describe(entry: Entry, answers: msgspec.Raw) -> dict[str, Any]:
    exchange, client = entry.exchange, entry.client
    return {
        "id": entry.id,
        "time": entry.time,
        "client": client.address,
        "pod": client.pod,
        "namespace": client.namespace,
        "workload": client.workload,
        "name": exchange.name,
        "type": exchange.type,
        "transport": exchange.transport,
        "scheme": exchange.server.partition("://")[0],
        "rcode": exchange.rcode,
        "answers": answers,
        "truncated": bool(int.from_bytes(exchange.sent[2:4]) & TC),
        "plugin": exchange.plugin,
        "outside": exchange.outside,
        "faulted": exchange.faulted,
        "replayed": entry.duration is None,
        "duration": round(entry.duration or 0, 6),
    }
