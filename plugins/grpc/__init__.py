"""grpc FROM TO...: relay queries to other servers over gRPC."""

import ssl
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING

from corepy import Directive, Handler, Plugin, Request, Response, Zones

from ..shared.extras import require_extra
from ..shared.outside import leave
from ..shared.upstreams import POLICIES, parse_server_name, read_tls
from .targets import read_targets

if TYPE_CHECKING:
    from .upstream import Upstream

MAX_CONCURRENT = 1000
ATTEMPT_SECONDS = 2
"""For an upstream that is not the last. That one has all the time that is left."""
_MARGIN = 0.3


class Grpc(Plugin):
    name = "grpc"
    in_diagnosis = "remote"

    def __init__(self, directive: Directive) -> None:
        directive.expect(2, None, "FROM TO...")
        require_extra(directive, "grpc", "grpclib", "google.protobuf")
        self.zones = self._zones = directive.value(0, Zones)
        self._targets = read_targets(directive, self.block)
        self._policy, self._server_name = POLICIES["random"], ""
        self._fallthrough = directive.fallthrough()
        excepted: list[str] = []
        tls = None
        for option in directive.known_options(
            "except", "tls", "tls_servername", "policy", "fallthrough"
        ):
            if option.name == "except":
                option.expect(1, None, "NAME...")
                excepted += option.zones()
            elif option.name == "tls":
                option.expect(0, 3, "[CERT KEY] [CA]")
                tls = option
            elif option.name == "tls_servername":
                option.expect(1, usage="NAME")
                self._server_name = option.value(0, parse_server_name)
                tls = tls or Directive("tls", file=option.file, line=option.line)
            elif option.name == "policy":
                option.expect(1, usage="|".join(POLICIES))
                self._policy = POLICIES[option.choice(0, POLICIES)]
        self._excepted = Zones(excepted)
        self._context: ssl.SSLContext | None = None
        if tls:
            self._context, _ = read_tls(tls, self.block)
            self._context.set_alpn_protocols(["h2"])
        self._upstreams: list[Upstream] = []
        self._queries, self._waiting = count(), 0

    def link(self) -> None:
        later = self.block.plugins[self.block.plugins.index(self) + 1 :]
        if all(type(plugin).serve is Plugin.serve for plugin in later):
            self._fallthrough = Zones()

    async def start(self) -> None:
        from .upstream import Upstream

        self._upstreams = [Upstream(to, self._context, self._server_name) for to in self._targets]

    async def stop(self) -> None:
        for upstream in self._upstreams:
            upstream.close()

    def _takes(self, name: str) -> bool:
        return name in self._zones or (self._zones.covers(name) and not self._excepted.covers(name))

    def diagnosis_upstream(self, name: str) -> str | None:
        return " ".join(self.directive.args[1:]) if self._takes(name) else None

    async def serve(self, request: Request, next: Handler) -> Response:
        if not self._takes(request.name):
            request.allow_replay(self)
            return await next(request)
        if stopped := leave(request):
            return stopped
        if self._waiting >= MAX_CONCURRENT:
            return request.overloaded(f"concurrent queries exceeded maximum {MAX_CONCURRENT}")
        self._waiting += 1
        try:
            stand_in = self.block.host.upstream
            outcome = stand_in(request) if stand_in else await self._ask_in_turn(request)
        finally:
            self._waiting -= 1
        failed = isinstance(outcome, str) or outcome.rcode == "NXDOMAIN"
        if failed and self._fallthrough.covers(request.name):
            return await next(request)
        return request.fail(error=outcome) if isinstance(outcome, str) else outcome

    async def _ask_in_turn(self, request: Request) -> Response | str:
        order = self._policy(self._upstreams, next(self._queries))
        give_up = request.deadline - _MARGIN
        outcome: Response | str = "no time is left to ask an upstream"
        for upstream in order:
            if (now := monotonic()) >= give_up or not isinstance(outcome, str):
                break
            deadline = give_up if upstream is order[-1] else min(give_up, now + ATTEMPT_SECONDS)
            if request.traced:
                request.set_metadata("grpc/upstream", upstream.name)
            outcome = await upstream.ask(request, deadline)
        return outcome
