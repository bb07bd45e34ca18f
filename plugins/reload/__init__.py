"""reload: reload when the Corefile, its imports or its plugin files change."""

import asyncio
import random
from time import monotonic

from corepy import ConfigError, Directive, Gauge, Host, Plugin, format_duration, parse_corefile

MIN_INTERVAL, MIN_JITTER = 2, 1
CUT_OFF_SECONDS = 60
"""For how long files that lost `reload` may turn out to have been read half written."""
_MAX_LOOKS = 32
"""Between two tries of a reload that fails while no file changes."""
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
        configuration, host = self.block.configuration, self.block.host
        if self is configuration.once(Reload, lambda: configuration.find_all(Reload)[-1]):
            digest = configuration.sources.loaded()
            self.log.info("Running configuration SHA512 = %s", digest)
            _VERSION.series.clear()
            _VERSION.labels("sha512", digest).set(1)
            host.watch_files(_Watcher(host, self._interval, self._jitter).run())


class _Watcher:
    """It outlives its plugin, for a Corefile without `reload` may be one that was cut off."""

    def __init__(self, host: Host, interval: float, jitter: float) -> None:
        self._host, self._interval, self._jitter = host, interval, jitter
        self._requested_at = monotonic()
        self._looks, self._retry_after = 0, 1

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._interval + (random.random() - 0.5) * self._jitter)
            sources = self._host.sources  # of the latest attempt, even if it failed
            changed = await sources.changed()
            if sources is not self._host.sources:
                continue
            if changed and self._is_wanted():
                self._requested_at, self._looks, self._retry_after = monotonic(), 0, 1
                self._host.request_reload()
            elif sources.failure and not changed and self._retry_is_due():
                sources.retrying = True
                self._host.request_reload()

    def _retry_is_due(self) -> bool:
        """The cause may lie in a zone file, a certificate, or a port that is still in use."""
        self._looks += 1
        if self._looks >= self._retry_after:
            self._looks, self._retry_after = 0, min(2 * self._retry_after, _MAX_LOOKS)
            return True
        return self._host.sources.needed_changed()

    def _is_wanted(self) -> bool:
        running, sources = self._host.configuration, self._host.sources
        if running and any(isinstance(plugin, Reload) for plugin in running.plugins):
            return True
        is_recent = monotonic() - self._requested_at < CUT_OFF_SECONDS + 2 * self._interval
        if is_recent and sources.only_grew():
            return True
        try:
            blocks = [block for x in sources.corefiles for block in parse_corefile(x).blocks]
        except ConfigError:
            return False
        return any(use.name == Reload.name for block in blocks for use in block.directives)
