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

Resolved = dict[Target, list[Endpoint]]


class UpstreamList:
    """Reloads share it, so only `commit` changes a list that is in use."""

    def __init__(self, targets: Sequence[Target], link: Link, log: logging.Logger) -> None:
        self.upstreams: list[Upstream] = []
        self.recheck_at = inf
        self._link, self._log = link, log
        self._endpoints: Resolved = {target: [] for target in targets}
        self._stamps: dict[Path, object] = {t: () for t in targets if isinstance(t, Path)}
        self._unreadable: set[Path] = set()
        self._known: dict[Endpoint, Upstream] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.recheck_at = inf
        for upstream in self.upstreams:
            upstream.close()

    async def prepare(self, resolvers: Sequence[str]) -> Resolved:
        """Resolve the host names. One without an address is a LookupError."""
        servers = [target for target in self._endpoints if isinstance(target, Endpoint)]
        found = await asyncio.gather(*(resolve(server, resolvers) for server in servers))
        resolved: Resolved = dict(zip(servers, found, strict=True))
        if not self.upstreams:
            self.commit(resolved)
        if not self.upstreams:
            raise LookupError("no nameservers found")
        return resolved

    def commit(self, resolved: Resolved) -> None:
        self._endpoints.update(resolved)
        self.recheck()
        self._arrange()

    def recheck(self) -> None:
        for path, seen in self._stamps.items():
            self.recheck_at = monotonic() + RECHECK_SECONDS
            stamp = file_stamp(path)
            if stamp != seen or path in self._unreadable:
                self._stamps[path] = stamp
                self._read(path, is_retry=stamp == seen)

    def _read(self, path: Path, is_retry: bool) -> None:
        before = self._endpoints[path]
        self._unreadable.discard(path)
        try:
            found, problem = parse_resolv_conf(read_text(path)), "it has no nameserver line"
        except ConfigError as error:
            found, problem = [], str(error)
        except OSError as error:
            self._unreadable.add(path)  # the cause may pass, as when descriptors have run out
            if is_retry:
                return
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
