"""The server's own chain of plugins, run on the facts, with nothing sent anywhere."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from corepy import (
    Block,
    Configuration,
    Directive,
    Handler,
    Offline,
    Plugin,
    Record,
    Request,
    Response,
    Zones,
    build_configuration,
)
from corepy_plugins.kubernetes.directive import read_options
from corepy_plugins.kubernetes.manifests.fill import fill
from corepy_plugins.kubernetes.plugin import Kubernetes
from corepy_plugins.kubernetes.records import Records
from corepy_plugins.kubernetes.responder import Responder
from corepy_plugins.kubernetes.store import NO_BACKENDS, Store

from .corefile import Setup
from .facts import Facts
from .scene import Scene

_DNS_SERVICE = "kube-dns.kube-system"
_USUAL_DOMAIN = "cluster.local."
_SOME_POD = "10.244.0.2"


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
    scene: Scene | None = None
    seen_as: tuple[str, str] = ("", "")
    """The name and type that the scene's kubernetes plugin got, which `rewrite` may change."""

    @property
    def forwarded(self) -> bool:
        return bool(self.upstream) and not self.answers

    @property
    def result(self) -> str:
        if self.forwarded:
            return "FORWARDED"
        return "NODATA" if self.rcode == "NOERROR" and not self.answers else self.rcode


class Server:
    """Make one, and then use `async with server.running()`. Both raise ConfigError."""

    def __init__(self, setup: Setup, facts: Facts) -> None:
        self.setup, self.facts = setup, facts
        self.step = Step("", "")
        """The query that is being asked."""
        self.scenes: list[Scene] = []
        stand_ins = [(_Cluster, "kubernetes"), (_Upstream, "forward"), (_Upstream, "grpc")]
        plugins = [type(name, (cls,), {"name": name, "server": self}) for cls, name in stand_ins]
        self.configuration: Configuration = build_configuration(
            setup.corefile, setup.path, checking=True, plugins=plugins
        )
        facts.unchecked += map(setup.shown, self.configuration.warnings)

    @property
    def domain(self) -> str:
        """The cluster's domain, which the kubelet puts in the search path."""
        usual = any(_USUAL_DOMAIN in scene.options.zones for scene in self.scenes)
        return _USUAL_DOMAIN if usual or not self.scenes else self.scenes[0].options.primary_zone

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with Offline(self.configuration) as self._offline:
            for plugin in self.configuration.plugins:
                plugin.activate()
            yield

    async def ask(self, name: str, type: str) -> Step:
        """Ask as a pod in the namespace of the facts."""
        pods = self.facts.inventory.pods_with(self.facts.namespace, {})
        client = next((address for pod in pods for address in pod.addresses), _SOME_POD)
        step = self.step = Step(name, type)
        request, response = await self._offline.ask(name, type, client=client)
        step.rcode = "DROPPED" if response.dropped else response.rcode
        step.answers, step.plugin = list(response.records()[0]), request.answerer
        blocks = [x for x in self.configuration.blocks if request.zone in x.zones]
        step.block = next((x for x in blocks if x.view == request.view), None)
        notes = [
            note
            for source, note in self.setup.skipped
            if step.block and source is step.block.source
        ]
        if any(block.view or block.plugin("acl") for block in blocks):
            notes.append(f"acl and view may treat other clients than {client} differently")
        self.facts.unchecked += notes
        return step


class _Cluster(Kubernetes):
    """Answers from the facts, whatever source the directive names."""

    server: ClassVar[Server]

    def __init__(self, directive: Directive) -> None:
        self.options = read_options(directive, self.block)
        self.zones = Zones(self.options.zones)
        self._needs_pods = self.options.pods == "verified"

    async def start(self) -> None:
        store = Store(self.options.labels, self.options.namespace_labels)
        fill(store, self.server.facts.inventory)
        self.attach(store)
        # The server's own addresses are those of its pods, not of this machine.
        own = [x.host for x, _ in store.backends.get(_DNS_SERVICE, NO_BACKENDS).ready()]
        records = Records(store, self.options, own[:1])
        self._scene = Scene(self.server.facts, records, self.directive, self.server.setup)
        self._offline_responder = Responder(records, self.options.fallthrough)
        self.server.scenes.append(self._scene)

    async def serve(self, request: Request, next: Handler) -> Response:
        if (step := self.server.step).scene is None:
            step.scene, step.seen_as = self._scene, (request.name, request.type)
        return await self._offline_responder.serve(request, next)


class _Upstream(Plugin):
    """Notes where a query would go."""

    server: ClassVar[Server]
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        self._routes: list[tuple[Zones, Zones, str]] = []
        for use in directive.occurrences:
            zone, *upstreams = use.expect(2, None, "FROM TO...")
            excepted = [name for x in use.options if x.name == "except" for name in x.args]
            self._routes.append((Zones(zone), Zones(excepted), " ".join(upstreams)))

    async def serve(self, request: Request, next: Handler) -> Response:
        for zones, excepted, upstreams in self._routes:
            if zones.covers(request.name) and not excepted.covers(request.name):
                self.server.step.upstream = self.server.setup.shown(upstreams)
                return request.fail()
        return await next(request)
