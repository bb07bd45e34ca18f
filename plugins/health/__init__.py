"""health: an HTTP endpoint for liveness probes, and the lameduck time."""

import asyncio
import time
from typing import TYPE_CHECKING

from corepy import Counter, Directive, Histogram, Plugin, format_duration

from ..shared.http import serve_http, text_response

if TYPE_CHECKING:
    from aiohttp import web

_PROBE_SECONDS = 1
_DURATION = Histogram(
    "coredns_health_request_duration_seconds",
    "How long the server's own request to /health took.",
    buckets=[0.00025 * 10**step for step in range(5)],
)
_FAILURES = Counter(
    "coredns_health_request_failures_total", "The server's own requests to /health that failed."
)


class Health(Plugin):
    name = "health"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        self._address, self._lameduck = ("", 8080), 0.0
        for use in directive.occurrences:
            use.expect(0, 1, "[ADDRESS]")
            self._address = use.address(0, self._address)
            for option in use.known_options("lameduck"):
                option.expect(1, usage="DURATION")
                self._lameduck = option.duration()

    async def start(self) -> None:
        host, port = await serve_http(self, self._address, {"/health": self._answer})
        host = "127.0.0.1" if host in ("::", "0.0.0.0") else host
        if self is self.block.configuration.once((self.name, host, port), lambda: self):
            self.block.spawn(self._probe_self(host, port))

    async def _answer(self, request: "web.BaseRequest") -> "web.Response":
        return text_response("OK")

    async def _probe_self(self, host: str, port: int) -> None:
        """The time that this takes shows how overloaded the server is."""
        failures = _FAILURES.labels()
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            started = time.monotonic()
            try:
                async with asyncio.timeout(3):
                    reader, writer = await asyncio.open_connection(host, port)
                    try:
                        writer.write(b"GET /health HTTP/1.0\r\n\r\n")
                        await reader.read()
                    finally:
                        writer.close()
            except OSError as error:
                failures.inc()
                self.log.warning("Local health request failed: %r", error)
            _DURATION.labels().observe(time.monotonic() - started)

    async def drain(self) -> None:
        if self._lameduck:
            self.log.info("Going into lameduck mode for %s", format_duration(self._lameduck))
            await asyncio.sleep(self._lameduck)
