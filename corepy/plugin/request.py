"""A query, as plugins see it."""

from collections.abc import Awaitable, Callable, Iterable
from struct import Struct
from time import monotonic
from typing import ClassVar

import msgspec

from ..report.metrics import Cell
from ..wire.body import EMPTY, Body
from ..wire.codes import AA, CD, CLASS_NAMES, CLASSES, RCODE_NAMES, RCODES, RD, TYPE_NAMES, TYPES
from ..wire.edns import Edns, Option, make_edns
from ..wire.query import Query, make_query
from ..wire.reader import build_body
from ..wire.response import AnyRecord, Response, to_records
from .freshness import Read, Version
from .trace import Peer, ReplayHook, Signer, Trace

MAX_LOOKUP_DEPTH = 8
_pack_id_and_flags = Struct("!HH").pack
_ECHOED = RD | CD
_ALWAYS_STALE = Version(1), 0


class Origin(msgspec.Struct, eq=False):
    """One transport on one of the server's addresses."""

    transport: str
    address: str
    port: int
    server: str
    """CoreDNS's label for the listener, such as dns://:53."""
    resolve: Callable[["Request"], Awaitable[Response]]
    """Runs an inner look-up."""
    traced: ClassVar[bool] = False

    def note(self, text: str) -> None:
        """Only a trace keeps notes."""


class Request(msgspec.Struct, frozen=True, eq=False):
    name: str
    """Lower case, with the final dot. Odd bytes are escaped as \\DDD."""
    type: str
    """As in "A", "SRV" or "TYPE65280"."""
    query: Query
    """The message: `id`, `flags`, `edns`, the name as it was spelled, and its bytes."""
    peer: Peer
    """The client's socket address, for logs and counts. An answer must use `client`."""
    origin: Origin
    trace: Trace

    @property
    def klass(self) -> str:
        return CLASS_NAMES[self.query.qclass]

    @property
    def transport(self) -> str:
        """Either "udp" or "tcp". It is "tcp" for all that carry replies of any size, as TLS."""
        return self.origin.transport

    @property
    def scheme(self) -> str:
        """How the query came in: "dns" for plain UDP and TCP, or "tls", "https", "quic", "grpc"."""
        return self.origin.server.partition("://")[0]

    @property
    def client(self) -> str:
        """The client's IP address. Once it is read, no other client gets this reply."""
        trace = self.trace
        trace.recording = False
        trace.reads.append(_ALWAYS_STALE)  # for a cache in front of the reader
        host: str = self.peer[0]
        return peer_address(self.peer) if ":" in host else host

    @property
    def client_port(self) -> int:
        self.forbid_caching()
        return int(self.peer[1])

    @property
    def zone(self) -> str:
        """The zone of the server block that took the query."""
        return self.trace.zone

    @property
    def view(self) -> str:
        return self.trace.view

    @property
    def answerer(self) -> str:
        """The last plugin that the query entered; empty if it ran off the end of the chain."""
        return self.trace.answerer

    @property
    def depth(self) -> int:
        """0 for a client's query, and one more for each inner look-up."""
        return self.trace.depth

    @property
    def deadline(self) -> float:
        """The reading of `time.monotonic()` at which the query counts as hung."""
        return self.trace.deadline

    @property
    def elapsed(self) -> float:
        """Seconds since the query came in."""
        return monotonic() - self.trace.started

    @property
    def dnssec_ok(self) -> bool:
        return self.query.edns is not None and self.query.edns.dnssec_ok

    @property
    def max_size(self) -> int:
        """The largest reply that the client takes."""
        if self.origin.transport == "tcp":
            return 65535
        return self.query.edns.udp_size if self.query.edns else 512

    @property
    def options(self) -> tuple[Option, ...]:
        """EDNS options, as pairs of code and data."""
        return self.query.edns.options if self.query.edns else ()

    # Answering

    def reply(
        self,
        *answer: AnyRecord | Iterable[AnyRecord],
        authority: Iterable[AnyRecord] = (),
        additional: Iterable[AnyRecord] = (),
        rcode: str = "NOERROR",
    ) -> Response:
        """An authoritative answer of zone-file lines, dnslib RRs or Records; with none, NODATA."""
        sections = map(to_records, (answer, authority, additional))
        return self.respond(build_body(self.query.qname, *sections), RCODE_NAMES[RCODES[rcode]])

    def deny(self, *authority: AnyRecord) -> Response:
        """NXDOMAIN. With the zone's SOA record, caches may keep it."""
        return self.reply(authority=authority, rcode="NXDOMAIN")

    def fail(self, rcode: str = "SERVFAIL", error: str | None = None) -> Response:
        """A bare response code. The `errors` plugin logs `error`."""
        flags, rcode = self.query.flags & _ECHOED, RCODE_NAMES[RCODES[rcode]]
        return Response(rcode, flags, self.query.qname, error=error)

    def overloaded(self, error: str) -> Response:
        """REFUSED, because too many queries wait. A server that falls behind then sheds others."""
        trace: Trace | None = self.trace
        while trace:
            trace.overloaded, trace = True, trace.outer if trace.is_rest else None
        return self.fail("REFUSED", error)

    def drop(self) -> Response:
        """Send nothing."""
        return Response("NOERROR", self.query.flags & _ECHOED, self.query.qname, dropped=True)

    def respond(self, body: Body = EMPTY, rcode: str = "NOERROR", flags: int = AA) -> Response:
        """Answer with records that are already packed, for this name or by `pack_records`."""
        return Response(rcode, self.query.flags & _ECHOED | flags, self.query.qname, body)

    # Asking

    def replace(
        self,
        *,
        name: str | None = None,
        type: str | None = None,
        klass: str | None = None,
        flags: int | None = None,
        udp_size: int | None = None,
        dnssec_ok: bool | None = None,
        options: Iterable[Option] | None = None,
    ) -> "Request":
        """A changed copy to pass on. The client still gets a reply to its own question."""
        query = self.query
        edns: Edns | None = query.edns
        if udp_size is not None or dnssec_ok is not None or options is not None:
            edns = make_edns(
                udp_size or (edns.udp_size if edns else 512),
                self.dnssec_ok if dnssec_ok is None else dnssec_ok,
                self.options if options is None else options,
            )
        query = make_query(
            query.qname if name is None else name,
            query.qtype if type is None else TYPES[type],
            query.qclass if klass is None else CLASSES[klass],
            id=query.id,
            flags=query.flags if flags is None else flags,
            edns=edns,
        )
        kind = TYPE_NAMES[query.qtype]
        return Request(query.name, kind, query, self.peer, self.origin, self.trace)

    def with_flags(self, flags: int) -> "Request":
        """A copy with other header flags, and otherwise the very same message."""
        q = self.query
        data = _pack_id_and_flags(q.id, flags) + q.data[4:]
        query = Query(data, q.id, flags, q.name, q.qname, q.qtype, q.qclass, q.edns)
        return Request(self.name, self.type, query, self.peer, self.origin, self.trace)

    def detach(self) -> "Request":
        """A copy for work in the background, which this query's reply does not depend on."""
        trace = self.trace
        fresh = Trace(
            monotonic(), trace.deadline, False, None, [], trace.depth, trace.zone, trace.view
        )
        fresh.metadata = trace.metadata and dict(trace.metadata)
        return msgspec.structs.replace(self, trace=fresh)

    async def lookup(self, name: str, type: str = "A") -> Response:
        """Resolve another name through the whole server, as this client."""
        outer = self.trace
        if outer.depth >= MAX_LOOKUP_DEPTH:
            return self.fail(error=f"look-ups nest deeper than {MAX_LOOKUP_DEPTH}: a loop?")
        trace = Trace(
            outer.started, outer.deadline, outer.recording, outer.replays, [], outer.depth + 1
        )
        trace.outer, trace.light_task = outer, outer.light_task
        inner = msgspec.structs.replace(self.replace(name=name, type=type), trace=trace)
        try:
            return await self.origin.resolve(inner)
        finally:
            outer.absorb(trace)

    def extend_deadline(self, seconds: float) -> None:
        """Give this query more time before it counts as hung."""
        trace: Trace | None = self.trace
        while trace:
            trace.deadline += seconds
            trace = trace.outer

    # Traces

    @property
    def traced(self) -> bool:
        """No client sent it: it is asked for a trace, and should use nothing up."""
        return self.origin.traced

    def note(self, text: str) -> None:
        """Show this beside the plugin in a trace. For other queries it does nothing."""
        self.origin.note(text)

    # Signatures

    def sign_replies(self, signer: Signer) -> None:
        """Have the final bytes of each reply signed, after EDNS and truncation."""
        self.trace.signer, self.trace.recording = signer, False

    @property
    def signed_by(self) -> str | None:
        """The name of the TSIG key that the client's message was verified with."""
        trace = self.trace
        while trace.outer and not trace.signer:
            trace = trace.outer
        return trace.signer.key_name if trace.signer else None

    # Metadata

    def set_metadata(self, label: str, value: str | Callable[[], str]) -> None:
        """Publish a value under "plugin/name". A function is called only if someone asks."""
        trace = self.trace
        if trace.is_rest:
            trace.recording = False
        if trace.metadata is None:
            trace.metadata = {}
        trace.metadata[label] = value

    def metadata(self, label: str) -> str | None:
        trace = self.trace
        if trace.is_rest:
            trace.recording = False
        value = trace.metadata.get(label) if trace.metadata else None
        return value() if callable(value) else value

    # Freshness and replay

    def depend_on(self, version: Version) -> None:
        """The answer, or the choice not to answer, rests on this data as it is now."""
        self.trace.reads.append((version, version.number))

    @property
    def reads(self) -> list[Read]:
        """All that the query has depended on so far. A cache stores it, and adds it on a hit."""
        return self.trace.reads

    @property
    def may_be_replayed(self) -> bool:
        """If false, there is no need to prepare anything for `on_replay`."""
        return self.trace.recording

    def allow_replay(self, plugin: object) -> None:
        """Opt in for this one query: the same bytes may get the same reply without `plugin`."""
        trace = self.trace
        if plugin in trace.unreplayable:
            at = trace.unreplayable.index(plugin)
            trace.unreplayable = trace.unreplayable[:at] + trace.unreplayable[at + 1 :]

    def forbid_replay(self) -> None:
        self.trace.recording = False

    def forbid_caching(self) -> None:
        """Keep the reply out of the cache and the replay table, as if it were already stale."""
        self.trace.reads.append(_ALWAYS_STALE)
        self.trace.recording = False

    def replay_until(self, time: float) -> None:
        """Replay the reply no later than this reading of `corepy.now()`."""
        self.trace.until = min(self.trace.until or time, time)

    def vary_replays(self) -> None:
        """Let each replay start its address records at a random one."""
        self.trace.shuffled = True

    def count(self, cell: Cell, amount: float = 1) -> None:
        """Add to a counter now, and again at each replay of this query."""
        cell.value += amount
        if self.trace.recording:
            self.trace.counts += ((cell, amount),)

    def on_replay(self, hook: ReplayHook) -> None:
        """Call `hook(peer, query_bytes)` at each replay of this query."""
        if self.trace.recording:
            self.trace.hooks += (hook,)


def peer_address(peer: Peer) -> str:
    """The IP address in a socket address, with an IPv4 client of an IPv6 socket as IPv4."""
    host: str = peer[0]
    if ":" not in host:
        return host
    return host[7:] if host.startswith("::ffff:") and "." in host else host.partition("%")[0]
