"""`GET /queries`: the journal as JSON, made piece by piece so that queries need not wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from ipaddress import ip_address
from typing import Annotated

import msgspec
from msgspec import Meta

from corepy import TC, Response, make_query, parse_network
from corepy.control import fields
from corepy.control.fault import Namespace
from corepy.control.fields import declare
from corepy.control.pattern import NamePattern, read_pattern
from corepy.control.summary import Cause

from ...shared.lookups import written_name, written_names
from .entries import Entry, Exchange

_SLICE_SECONDS = 0.002
_PIECE_BYTES = 1 << 16
_MAX_DECODED_BYTES = 1 << 20
_HEADER_SIZE = 12
_LINES = {"type": "array", "items": {"type": "string"}}


class Filter(msgspec.Struct):
    """The parameters of `GET /queries`."""

    name: Annotated[str, declare("This name, as asked or as written.", "NAME", read_pattern)] = ""
    type: Annotated[str | None, declare("This type.", "TYPE", fields.read_type)] = None
    client: Annotated[
        str, declare("Clients in this CIDR, or at this address.", "CIDR", fields.read_network)
    ] = ""
    pod: Annotated[str | None, declare("Pods of this name.", "POD", fields.read_text)] = None
    namespace: Namespace = None
    rcode: Annotated[str | None, declare("This response code.", "CODE", fields.read_rcode)] = None
    since: Annotated[
        float,
        declare(
            "After this: Unix seconds, an RFC 3339 time, or an age.", "TIME", fields.read_moment
        ),
    ] = 0
    after: Annotated[int, declare("Entries with a larger id.", "ID", fields.integer_reader(0))] = 0


class Query(msgspec.Struct):
    """An entry of the journal."""

    id: Annotated[int, Meta(description="Grows by one with each entry, also after a restart.")]
    time: Annotated[float, Meta(description="When the query came, in Unix seconds.")]
    client: Annotated[str, Meta(description="The client's IP address.")]
    pod: Annotated[str | None, Meta(description="The client's pod, if it is known.")]
    namespace: Annotated[str | None, Meta(description="That pod's namespace.")]
    workload: Annotated[str | None, Meta(description="Its owner, such as Deployment/web.")]
    name: Annotated[str, Meta(description="The name that was asked, with its last dot.")]
    written: Annotated[str, Meta(description="That name without the client's search domain.")]
    type: Annotated[str, Meta(description="The type that was asked.")]
    transport: Annotated[str, Meta(description="udp for plain UDP, and otherwise tcp.")]
    scheme: Annotated[str, Meta(description="dns for UDP and TCP, or tls, https, quic or grpc.")]
    rcode: Annotated[str | None, Meta(description="Null if the query was dropped.")]
    answers: Annotated[
        msgspec.Raw, Meta(description="As zone-file lines.", extra_json_schema=_LINES)
    ]
    truncated: Annotated[bool, Meta(description="The reply had TC set.")]
    plugin: Annotated[str, Meta(description="The plugin that answered. Empty if none did.")]
    cause: Cause | None
    outside: Annotated[bool, Meta(description="It left the cluster, or would have left it.")]
    faulted: Annotated[bool, Meta(description="A fault hit the query.")]
    replayed: Annotated[bool, Meta(description="A recorded reply was sent again.")]
    duration: Annotated[float, Meta(description="The seconds that it took.")]


class Listing:
    def __init__(self, entries: Iterable[Entry], wanted: Filter) -> None:
        self._entries, self._wanted = entries, wanted
        self._name = NamePattern(wanted.name) if wanted.name else None
        self._network = parse_network(wanted.client) if wanted.client else None
        self._rested = time.monotonic()
        self._decoded: dict[bytes, msgspec.Raw] = {}
        self._decoded_bytes = 0

    async def pieces(self) -> AsyncIterator[bytes]:
        piece, comma = bytearray(b"["), b""
        for entry in self._entries:
            if self._takes(entry):
                answers = await self._answers(entry.exchange)
                piece += comma + msgspec.json.encode(_describe(entry, answers))
                comma = b","
            if len(piece) > _PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
            await self._rest()
        yield bytes(piece + b"]\n")

    def _takes(self, entry: Entry) -> bool:
        exchange, client, wanted = entry.exchange, entry.client, self._wanted
        return (
            entry.time > wanted.since
            and wanted.type in (None, exchange.outcome.type)
            and wanted.rcode in (None, exchange.rcode)
            and wanted.pod in (None, client.pod)
            and wanted.namespace in (None, client.namespace)
            and (self._name is None or self._has_name(self._name, entry))
            and (self._network is None or ip_address(client.address) in self._network)
        )

    @staticmethod
    def _has_name(pattern: NamePattern, entry: Entry) -> bool:
        names = written_names(entry.exchange.outcome.name, entry.client.search)
        return pattern.covers(names, entry.client.namespace)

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


def _describe(entry: Entry, answers: msgspec.Raw) -> Query:
    exchange, outcome, client = entry.exchange, entry.exchange.outcome, entry.client
    return Query(
        id=entry.id,
        time=entry.time,
        client=client.address,
        pod=client.pod,
        namespace=client.namespace,
        workload=client.workload,
        name=outcome.name,
        written=written_name(outcome.name, client.search)[:-1] or ".",
        type=outcome.type,
        transport=exchange.transport,
        scheme=exchange.server.partition("://")[0],
        rcode=exchange.rcode,
        answers=answers,
        truncated=bool(int.from_bytes(exchange.sent[2:4]) & TC),
        plugin=exchange.plugin,
        cause=outcome.cause or Cause.of_denial(outcome.denial),
        outside=outcome.left_as is not None,
        faulted=exchange.faulted,
        replayed=entry.duration is None,
        duration=round(entry.duration or 0, 6),
    )
