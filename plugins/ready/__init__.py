"""ready: an HTTP endpoint for readiness probes."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from corepy import Directive, Plugin

from ..shared.http import serve_http, text_response
from ..shared.selftest import SelfTest

if TYPE_CHECKING:
    from aiohttp import web


class Ready(Plugin):
    name = "ready"

    def __init__(self, directive: Directive) -> None:
        directive.expect(0, 1, "[ADDRESS]")
        self._address = directive.address(0, ("", 8181))
        self._continuously = False
        for option in directive.known_options("monitor"):
            option.expect(1, usage="until-ready|continuously")
            mode = option.choice(0, ["until-ready", "continuously"])
            self._continuously = mode == "continuously"
        self._were_ready: set[str] = set()

    async def start(self) -> None:
        self._self_test = await self.block.share(SelfTest, lambda: nullcontext(SelfTest()))
        await serve_http(self, self._address, {"/ready": self._answer})

    def activate(self) -> None:
        configuration = self.block.configuration
        if not self._self_test.passed and self is configuration.once(Ready, lambda: self):
            plugins = configuration.plugins
            self.block.spawn(
                self._self_test.run(
                    configuration, lambda: all(map(self._is_ready, plugins)), self.log
                )
            )

    async def _answer(self, request: "web.BaseRequest") -> "web.Response":
        host = self.block.host
        if host.draining:
            return text_response("Shutting down", 503)
        waiting = {
            name
            for other in self.block.configuration.plugins
            if isinstance(other, Ready) and other._address == self._address
            for name in other._unready()
        }
        if waiting:
            names = ",".join(sorted(waiting))
            self.log.info('Plugins not ready: "%s"', names)
            return text_response(names, 503)
        if not self._self_test.passed:
            return text_response("self-test", 503)
        return text_response("OK") if host.configuration else text_response("Starting", 503)

    def _unready(self) -> list[str]:
        plugins = self.block.plugins
        remembered = set() if self._continuously else self._were_ready
        self._were_ready = {p.name for p in plugins if p.name in remembered or self._is_ready(p)}
        return [plugin.name for plugin in plugins if plugin.name not in self._were_ready]

    def _is_ready(self, plugin: Plugin) -> bool:
        try:
            return plugin.ready()
        except Exception:
            self.log.exception("%s cannot say whether it is ready", plugin.name)
            return False
