"""The upstreams that a directive's targets stand for just now."""

import asyncio
import logging
from collections.abc import Sequence
from math import inf
from pathlib import Path
from time import monotonic
from typing import Self

from corepy import ConfigError, file_stamp, read_text

from .settings import Endpoint, Link, Target
from .targets import parse_resolv_conf, resolve
from .upstream import Upstream

RECHECK_SECONDS = 1
"""A query looks whether resolv.conf has changed, unless one did so this recently."""


class Roster:
    def __init__(self, targets: Sequence[Target], link: Link, log: logging.Logger) -> None:
        self.upstreams: list[Upstream] = []
        self.recheck_at = inf
        self._link, self._log = link, log
        self._endpoints: dict[Target, list[Endpoint]] = {target: [] for target in targets}
        self._stamps: dict[Path, object] = {t: () for t in targets if isinstance(t, Path)}
        self._known: dict[Endpoint, Upstream] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.recheck_at = inf
        for upstream in self.upstreams:
            upstream.close()

    async def fill(self, resolvers: Sequence[str]) -> None:
        """Resolve host names and read files. A name without an address is a LookupError."""
        servers = [target for target in self._endpoints if isinstance(target, Endpoint)]
        found = await asyncio.gather(*(resolve(server, resolvers) for server in servers))
        self._endpoints.update(zip(servers, found, strict=True))
        self.recheck()
        self._arrange()
        if not self.upstreams:
            raise LookupError("no nameservers found")

    def recheck(self) -> None:
        for path, seen in self._stamps.items():
            self.recheck_at = monotonic() + RECHECK_SECONDS
            if (stamp := file_stamp(path)) != seen:
                self._stamps[path] = stamp
                self._read(path)

    def _read(self, path: Path) -> None:
        before = self._endpoints[path]
        try:
            found, problem = parse_resolv_conf(read_text(path)), "it has no nameserver line"
        except (OSError, ConfigError) as error:
            found, problem = [], str(error)
        if not found:
            kept = "; its last nameservers stay in use" if before else ""
            self._log.warning("cannot use %s: %s%s", path, problem, kept)
        elif found != before:
            self._endpoints[path] = found
            self._arrange()
            if before:
                self._log.info("%s now names %s", path, ", ".join(map(str, found)))

    def _arrange(self) -> None:
        """Upstreams that stay keep their sockets and their health."""
        old = self._known
        wanted = dict.fromkeys(e for endpoints in self._endpoints.values() for e in endpoints)
        self._known = {e: old.get(e) or Upstream(e, self._link, self._log) for e in wanted}
        self.upstreams = list(self._known.values())
        for endpoint in old.keys() - wanted:
            old[endpoint].close()
