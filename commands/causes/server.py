"""The server's own chain of plugins, asked about the facts, with nothing sent anywhere."""

import gc
import ipaddress
import logging
import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from corepy import (
    Block,
    Handler,
    Hop,
    Offline,
    Plugin,
    QueryTrace,
    Record,
    Request,
    Response,
    Zones,
    parse_record,
)
from corepy.kube.model import Metadata, Pod, PodStatus, Service
from corepy_plugins.kubernetes.names import Query

from ..sources.chain import Chain, NotRun
from ..sources.facts import Facts
from ..sources.inputs import Inputs
from .cause import Cause
from .clients import DnsClient
from .zone import ClusterZone

_USUAL_DOMAIN = "cluster.local."
_SOME_ADDRESS = "10.244.0.2"
_UPSTREAM = re.compile(r"(?:dns://)?(?:\[(.*)\]|([\d.]+))(?::(\d{1,5}))?")
_MOST_HOPS = 8


@dataclass
class Step:
    """One query, and what became of it."""

    name: str
    type: str
    rcode: str = ""
    answers: list[Record] = field(default_factory=list)
    plugin: str = ""
    """The one that answered; empty if none did."""
    block: Block | None = None
    upstream: str = ""
    """Where the name, or the target of its CNAME, would be forwarded."""
    rewritten_to: str = ""
    cluster: ClusterZone | None = None
    seen_as: tuple[str, str] = ("", "")
    """The name and type that the cluster's kubernetes plugin got, which `rewrite` may change."""
    has_own_zone: bool = False
    """The Corefile has a server block or a backend for a zone of this name, other than the root."""
    notes: dict[str, str] = field(default_factory=dict)
    """What plugins said of it, by their names."""
    not_run: list[Cause] = field(default_factory=list)
    """The plugins on its way that might have answered it."""
    forwarded_as: str = ""
    loops_through: str = ""
    """The upstream, if it is this server, and the query comes back to where it was."""
    trace: QueryTrace | None = None
    """If the running server was asked. Then the outcome is its own, and `upstream` was asked."""

    @property
    def deciding_hop(self) -> Hop | None:
        hops = self.trace.hops if self.trace else ()
        return next((x for x in hops if x.plugin == self.plugin and not x.depth), None)

    @property
    def forwarded(self) -> bool:
        return bool(self.upstream) and not self.answers

    @property
    def query(self) -> Query | None:
        return self.cluster.query_for(self.seen_as[0]) if self.cluster else None

    @property
    def service(self) -> Service | None:
        return self.cluster.service_of(self.query) if self.cluster else None

    @property
    def result(self) -> str:
        if self.forwarded and not self.trace:
            return "FORWARDED"
        return "NODATA" if self.rcode == "NOERROR" and not self.answers else self.rcode


class Tracer(Protocol):
    """A running server."""

    title: str

    async def ask(
        self, name: str, type: str, client: DnsClient, address: str
    ) -> QueryTrace | None: ...


@asynccontextmanager
async def open_server(inputs: Inputs, hints: Sequence[str] = ()) -> AsyncIterator["Server"]:
    """`hints` are words that may be namespaces. Raises ConfigError and ApiError."""
    with tempfile.TemporaryDirectory() as scratch, quietly():
        server = Server(*await inputs.read(hints, Path(scratch)))
        async with server.running():
            yield server


@contextmanager
def quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)  # Plugins repeat at start what the check has said.
    gc.disable()  # Nearly all that is read stays to the end, so collecting only takes time.
    try:
        yield
    finally:
        gc.enable()
        logging.disable(logging.NOTSET)


class Server:
    tracer: Tracer | None = None
    knows_objects = True
    """False if there is only a running server to go by, and the facts are empty."""
    has_search_path = True
    """False if that server has no cluster domain, so that its clients are no pods."""

    def __init__(self, chain: Chain, facts: Facts) -> None:
        self.setup, self.facts, self.configuration = chain.setup, facts, chain.configuration
        self._chain, self._backends = chain, chain.backends
        self._clusters: dict[Plugin, ClusterZone] = {}
        self._unlabelled = _unlabelled_pods(facts)
        self._step = Step("", "")
        self._asked: dict[tuple[str, str, str], Step] = {}
        self._gaps = {block: self._gaps_in(block) for block in self.configuration.blocks}
        """Reported when a query first comes to the block."""
        facts.unchecked += map(self.setup.shown, self.setup.corefile.warnings)

    def _gaps_in(self, block: Block) -> list[str]:
        gaps = sorted(filter(None, map(self._chain.gap, block.plugins)), key=lambda x: x[0].line)
        return [f"{self.setup.place(directive)}: {text}" for directive, text in gaps]

    @property
    def clusters(self) -> list[ClusterZone]:
        return list(self._clusters.values())

    @property
    def domain(self) -> str:
        """The cluster's domain, which the kubelet puts in the search path."""
        options = [backend.options for backend in self._backends]
        usual = any(_USUAL_DOMAIN in x.zones for x in options)
        return _USUAL_DOMAIN if usual or not options else options[0].primary_zone

    def cluster_of(self, name: str) -> ClusterZone | None:
        return next((x for x in self._clusters.values() if x.records.zones.covers(name)), None)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        inventory = copy(self.facts.inventory)
        inventory.pods = inventory.pods | {pod.key: pod for pod in self._unlabelled.values()}
        for backend in self._backends:
            backend.use_objects(inventory, self.facts.watched)
        for plugin in self.configuration.plugins:
            if type(plugin).serve is not Plugin.serve:
                plugin.serve = partial(self._serve, plugin, plugin.serve)  # type: ignore[method-assign]
        async with Offline(self.configuration) as self._offline:
            for plugin in self.configuration.plugins:
                plugin.activate()
            for x in self._backends:
                self._clusters[x] = ClusterZone(self.facts, x.records, x.directive, self.setup)
            yield

    async def ask(self, name: str, type: str, client: DnsClient) -> Step:
        """One query at a time."""
        pods = filter(None, (client.pod, self._unlabelled.get(client.namespace)))
        address = next((x for pod in pods for x in pod.addresses), _SOME_ADDRESS)
        if step := self._asked.get((name, type, address)):
            return step
        step = self._step = self._asked[name, type, address] = Step(name, type)
        request, response = await self._ask_in_turn(step, address)
        step.rcode = "DROPPED" if response.dropped else response.rcode
        step.answers, step.plugin = list(response.records()[0]), request.answerer
        key = request.zone, request.origin.port
        blocks = [x for x in self.configuration.blocks if key in x.keys]
        step.block = next((x for x in blocks if x.view == request.view), None)
        if step.block:
            answerer = step.block.plugin(step.plugin)
            if not (step.answers or isinstance(answerer, NotRun)):
                step.upstream = ""  # A fault took the upstream's place.
            step.has_own_zone |= request.zone != "." or _has_own_zone(answerer, name)
        if step.loops_through:
            return step
        if self.tracer and (trace := await self.tracer.ask(name, type, client, address)):
            self._correct(step, trace)
            return step
        if step.block:
            self.facts.unchecked += self._gaps.pop(step.block, ())
        if any(block.view or block.plugin("acl") for block in blocks):
            note = f"acl and view may treat other clients than {address} differently"
            self.facts.unchecked.append(note)
        return step

    async def _ask_in_turn(self, step: Step, address: str) -> tuple[Request, Response]:
        """A query that is forwarded to this same server is followed there."""
        request, response = await self._offline.ask(step.name, step.type, client=address)
        seen = set[tuple[str, int]]()
        while not response.records()[0] and (port := self._own_port(step.upstream)):
            upstream, step.upstream, question = step.upstream, "", (step.forwarded_as, port)
            if question in seen or len(seen) > _MOST_HOPS:
                step.loops_through = upstream
                break
            seen.add(question)
            step.cluster = step.cluster if step.query else None
            request, response = await self._offline.ask(step.forwarded_as, step.type, port=port)
        return request, response

    def _own_port(self, upstream: str) -> int | None:
        """The port at which this server is all of these upstreams."""
        service, ports = (
            self.facts.inventory.services.get(self.facts.dns_service),
            set[int | None](),
        )
        for word in upstream.split():
            found = _UPSTREAM.fullmatch(word)
            host, port = (found[1] or found[2], int(found[3] or 53)) if found else (word, 53)
            if service and host in service.spec.cluster_ips and port == 53:
                host, port = "", min(self._chain.listening, key=lambda x: x[1] != 53)[1]
            local = host in ("", "127.0.0.1", "::1") and ("", port) in self._chain.listening
            ports.add(port if local or (host, port) in self._chain.listening else None)
        return ports.pop() if len(ports) == 1 else None

    def _correct(self, step: Step, trace: QueryTrace) -> None:
        """Put what the running server did in place of what was worked out here."""
        hops = [hop for hop in trace.hops if not hop.depth]
        expected = {record.value for record in step.answers}
        step.trace, step.not_run = trace, []
        step.rcode = "NOERROR" if trace.result == "NODATA" else trace.result
        step.answers = [parse_record(line) for line in trace.answers]
        step.rewritten_to = next((x.name for x in reversed(hops) if x.name != step.name), "")
        step.plugin = trace.answered_by or ""
        if (decider := step.deciding_hop) and decider.source:
            step.upstream = (step.upstream or "the upstream") if trace.relayed else ""
            # A kept answer comes with no reason. The one worked out here holds if they agree.
            agrees = expected and expected == {record.value for record in step.answers}
            step.plugin = decider.source
            step.notes = {k: v for k, v in step.notes.items() if agrees and k == step.plugin}
            return
        step.upstream = (decider and decider.upstream) or ""
        told = (x for x in hops if x.notes and x.plugin not in ("cache", "kubernetes"))
        step.notes = {hop.plugin: "; ".join(hop.notes) for hop in told if not hop.upstream}
        met = next((hop for hop in hops if hop.plugin == "kubernetes"), None)
        if met is None or (met.action == "answered" and met is not decider):
            step.cluster = None
        elif step.cluster is None:
            step.cluster, step.seen_as = self.cluster_of(met.name), (met.name, met.type)

    async def _serve(self, plugin: Plugin, serve: Any, request: Request, next: Handler) -> Response:
        step = self._step
        if step.cluster is None and (cluster := self._clusters.get(plugin)):
            step.cluster, step.seen_as = cluster, (request.name, request.type)
        if isinstance(plugin, NotRun):
            step.has_own_zone |= _has_own_zone(plugin, request.name)
            step.forwarded_as = request.name if plugin.forwards else step.forwarded_as
            step.upstream = self.setup.shown(plugin.upstream_of(request.name) or step.upstream)
        elif (describe := getattr(plugin, "diagnosis_note", None)) and (note := describe(request)):
            step.notes.setdefault(plugin.name, note)
        gap = self._chain.gap(plugin)
        # Nobody lists a cluster's names in a data file.
        if gap and (isinstance(plugin, NotRun) or not self.cluster_of(request.name)):
            message = f"{gap[1]}; it may answer {request.name}"
            place, fix = self.setup.place(gap[0]), "ask the running server"
            step.not_run.append(Cause("not-checked", message, fix, "Corefile", plugin.name, place))
        if plugin.changes_question and request.name == step.name:
            next = partial(self._note_new_name, next)
        response: Response = await serve(request, next)
        return response

    async def _note_new_name(self, next: Handler, request: Request) -> Response:
        if request.name != self._step.name:
            self._step.rewritten_to = request.name
        return await next(request)


def _has_own_zone(plugin: Plugin | None, name: str) -> bool:
    zones = plugin.zones if plugin else None
    return isinstance(zones, Zones) and zones.match(name) not in (None, ".")


def _unlabelled_pods(facts: Facts) -> dict[str, Pod]:
    """For each namespace a made-up pod to ask from, with a free address near those of its pods."""
    inventory, pods = facts.inventory, {}
    taken = {address for pod in inventory.pods.values() for address in pod.addresses}
    for namespace in sorted({facts.namespace, *inventory.namespaces, *inventory.others} - {""}):
        near = (x for pod in inventory.pods_with(namespace, {}) for x in pod.addresses)
        address = ipaddress.ip_address(next(near, _SOME_ADDRESS))
        address += 254 - address.packed[-1]
        while str(address) in taken:
            address -= 1
        taken.add(str(address))
        metadata = Metadata(name="(explain)", namespace=namespace)
        status = PodStatus(phase="Running", pod_ip=str(address))
        pods[namespace] = Pod(kind="Pod", metadata=metadata, status=status)
    return pods
