"""loop: stop the server if a query that it forwards comes back to it."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable

from corepy import (
    TYPES,
    Directive,
    Handler,
    Plugin,
    Request,
    Response,
    format_address,
    make_query,
)

PROBES = 5
PROBE_SECONDS = 5
"""The server answers every query sooner, so another probe is sent only if one was lost."""
LINGER_SECONDS = 2
MAX_SIGHTINGS = 2


class Loop(Plugin):
    name = "loop"
    in_diagnosis = "skip"
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive.expect(0)
        # Each probe has its own name, so sending another never looks like a loop.
        self._sightings: dict[str, int] = {}
        self._address = ""

    def activate(self) -> None:
        zone, port = self.block.keys[0]
        host = self.block.addresses[0] if self.block.addresses else ""
        if bound_port := self.block.host.listening.get((host, port)):
            self._address = format_address(host, bound_port)
            host = "127.0.0.1" if host in ("", "0.0.0.0", "::") else host
            self.block.spawn(self._probe(zone, host, bound_port))

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        is_probe = request.type == "HINFO" and request.name in self._sightings
        return self._count_probe(request, next) if is_probe else next(request)

    async def _count_probe(self, request: Request, next: Handler) -> Response:
        request.forbid_replay()
        self._sightings[request.name] += 1
        if self._sightings[request.name] > MAX_SIGHTINGS:
            self._give_up(request)
            return request.fail()
        return await next(request)

    def _give_up(self, request: Request) -> None:
        if not self.block.host.exit_code:
            self.log.critical(
                'Loop (%s -> %s) detected for zone "%s", '
                'see https://coredns.io/plugins/loop#troubleshooting. Query: "HINFO %s"',
                format_address(request.client, request.client_port),
                self._address,
                self.block.keys[0][0],
                request.name,
            )
            self.block.host.request_exit(1)

    async def _probe(self, zone: str, host: str, port: int) -> None:
        for _ in range(PROBES):
            name = f"{secrets.randbits(62)}.{secrets.randbits(62)}.{zone.lstrip('.')}"
            self._sightings[name] = 0
            try:
                await asyncio.wait_for(_ask(name, host, port), PROBE_SECONDS)
                break
            except OSError:  # a time-out is one too
                await asyncio.sleep(1)
        await asyncio.sleep(LINGER_SECONDS)
        # From here on, no query can stop the server.
        self._sightings.clear()


async def _ask(name: str, host: str, port: int) -> None:
    family, kind, _, _, address = socket.getaddrinfo(
        host, port, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
    )[0]
    with socket.socket(family, kind) as sock:
        sock.setblocking(False)
        sock.connect(address)
        sock.send(make_query(name, TYPES["HINFO"], id=secrets.randbits(16)).data)
        await asyncio.get_running_loop().sock_recv(sock, 512)
