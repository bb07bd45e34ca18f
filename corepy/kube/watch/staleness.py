"""Whether an informer's data is current, and telling the operator when it is not."""

import contextlib
import logging
import time
from collections.abc import Iterator

from corepy import before_scrape

from . import metrics
from .continuity import Continuity

REMIND_AFTER = 60
"""Seconds before the same failure is logged again."""
MAX_RECENT = 8
"""Different failures that are logged in that time."""


class Staleness:
    def __init__(
        self, resource: str, host: str, continuity: Continuity, log: logging.Logger
    ) -> None:
        self.labels = (resource, host)
        self._resource, self._continuity, self._log = resource, continuity, log
        self._since: float | None = time.monotonic()
        self._has_data = False
        self._logged_at: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return self._continuity.missed if self._since is None else time.monotonic() - self._since

    def listed(self, at: float) -> None:
        """The data is as it was at this time, but nothing follows it yet."""
        self._since, self._has_data = at, True

    def lost(self, at: float) -> None:
        if self._since is None:
            self._since = at - self._continuity.missed

    def report(self, level: int, problem: str) -> None:
        now = time.monotonic()
        recent = {text: at for text, at in self._logged_at.items() if now - at < REMIND_AFTER}
        if problem in recent or len(recent) >= MAX_RECENT:
            return
        self._logged_at = recent | {problem: now}
        effect = "corepy is not ready until the first listing"
        if self._has_data:
            effect = f"serving stale {self._resource} from {self.seconds:.0f} s ago"
        self._log.log(level, "%s; %s", problem, effect)

    def live(self) -> None:
        if self._logged_at:
            self._log.info("%s are up to date", self._resource)
        self._since = None
        self._logged_at.clear()

    @contextlib.contextmanager
    def published(self) -> Iterator[None]:
        _published.add(self)
        try:
            yield
        finally:
            _published.remove(self)


def _refresh_metric() -> None:
    """Blocks with different options have informers of their own. The metric shows the worst."""
    metrics.STALE.series.clear()
    for staleness in _published:
        cell = metrics.STALE.labels(*staleness.labels)
        cell.set(max(cell.value, staleness.seconds))


_published: set[Staleness] = set()
before_scrape(_refresh_metric)
