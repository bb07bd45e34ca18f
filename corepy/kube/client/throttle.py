"""The options `apiserver_qps`, `apiserver_burst` and `apiserver_max_inflight`."""

import asyncio
import contextlib
import time

from ..source import Source

# If only one of the two is set, the other is as in CoreDNS.
DEFAULT_QPS = 5
DEFAULT_BURST = 10


class Throttle:
    """Without the options it holds nothing back."""

    def __init__(self, source: Source) -> None:
        self._rate = source.qps or (DEFAULT_QPS if source.burst else 0)
        self._burst = source.burst or DEFAULT_BURST
        self._tokens, self._counted_at = float(self._burst), time.monotonic()
        self.slot: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()
        """Held until a reply's headers come, so that open watches do not use the slots up."""
        if source.max_inflight:
            self.slot = asyncio.Semaphore(source.max_inflight)

    def reserve(self, now: float) -> float:
        """Take the next turn, and return the seconds until it comes."""
        if not self._rate:
            return 0
        earned = max(0, now - self._counted_at) * self._rate
        self._tokens, self._counted_at = min(self._burst, self._tokens + earned) - 1, now
        return max(0, -self._tokens / self._rate)
