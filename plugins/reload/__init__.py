"""reload: reload when the Corefile, its imports or its plugin files change."""

import asyncio
import random

from corepy import Directive, Gauge, Plugin, format_duration

MIN_INTERVAL, MIN_JITTER = 2, 1
_VERSION = Gauge(
    "coredns_reload_version_info", "The digest of the running configuration.", ["hash", "value"]
)


class Reload(Plugin):
    name = "reload"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        for use in directive.occurrences:
            use.expect(0, 2, "[INTERVAL] [JITTER]")
            self._interval, jitter = use.duration(0, 30), use.duration(1, 15)
            if self._interval < MIN_INTERVAL:
                raise use.error(f"the interval must be at least {format_duration(MIN_INTERVAL)}")
            if 0 < jitter < MIN_JITTER:
                raise use.error(f"the jitter must be 0 or at least {format_duration(MIN_JITTER)}")
            self._jitter = min(jitter, self._interval / 2)

    def activate(self) -> None:
        configuration = self.block.configuration
        if self is [plugin for plugin in configuration.plugins if isinstance(plugin, Reload)][-1]:
            digest = configuration.sources.loaded()
            self.log.info("Running configuration SHA512 = %s", digest)
            _VERSION.series.clear()
            _VERSION.labels("sha512", digest).set(1)
            self.block.spawn(self._watch())

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(self._interval + (random.random() - 0.5) * self._jitter)
            # The latest attempt's files: a broken edit is tried once, and again when it is fixed.
            sources = self.block.host.sources
            if sources.current() != sources.loaded():
                self.block.host.request_reload()
