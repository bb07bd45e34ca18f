"""A plugin that only supplies records. See docs/backends.md."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from time import monotonic, time
from typing import ClassVar
from weakref import WeakValueDictionary

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError
from ..plugin.base import check_method
from ..plugin.request import Request
from ..plugin.tracebacks import raised_at, summary
from ..steps import Steps, run_between_queries
from ..wire.record import Record
from .data import Zone
from .partial import PartialZone
from .rows import Row, Rows, call, parse_rows, read_rows
from .server import ServedZone, Transferred, ZoneServer, notify_secondaries

FIRST_READING_SECONDS = 5
"""For how long a start or a reload waits for the store."""
RETRY_SECONDS = 1
_POLL_SHARE, _LONGEST_PAUSE = 0.05, 60


@dataclass
class _Kept:
    """What the next configuration gets, so that a reload loses nothing while the store is away."""

    loaded: dict[str, tuple[frozenset[Row], Zone]] = field(default_factory=dict)
    serial: int = 0
    was_read: bool = False

    def next_serial(self) -> int:
        self.serial = max(self.serial + 1, int(time()))
        return self.serial


class Backend(ZoneServer):
    """`NAME [ARGUMENTS] [ZONES...] { fallthrough }`. Write `load`, or `find` and `has_children`.

    Each of the three may be a plain `def`, which then runs in a thread.
    """

    backend = True
    repeatable = False
    arguments: ClassVar[str] = ""
    """One word for each argument that comes before the zones, as in "HOST USER"."""
    options: ClassVar[Iterable[str]] = ()
    """Those that the directive has besides `fallthrough`."""
    poll_seconds: float = 5
    """Between two calls of `load` when no change is reported."""

    def load(self, zone: str) -> Rows | Awaitable[Rows]:
        """All records of a zone. Beside `find`, it serves only transfers."""
        raise NotImplementedError

    def find(self, name: str) -> Rows | Awaitable[Rows | None] | None:
        """The records of exactly this name, of every type."""
        raise NotImplementedError

    def has_children(self, name: str) -> object:
        """Whether any record's name is below this one."""
        raise NotImplementedError

    async def follow(self) -> None:
        """Call `changed` once you listen, and at each change. If this ends, it is run again."""

    def changed(self) -> None:
        """The store may have changed. Call it on the event loop, not in a thread."""
        self._is_followed = self._has("follow")
        self._troubles.pop("follow", None)
        self._woken.set()
        if self._has("find"):
            self._void_answers()
            for origin in self.served:
                notify_secondaries(self.block, origin)

    def __init__(self, directive: Directive) -> None:
        count = len(self.arguments.split())
        directive.expect(count, None, f"{self.arguments} [ZONES...]".lstrip())
        directive.known_options("fallthrough", *self.options)
        super().__init__(directive.zones(count, self.block.zones), directive.fallthrough())
        self.served.update((origin, ServedZone(origin)) for origin in self.scope)
        self._kept, self._woken, self._is_followed = _Kept(), asyncio.Event(), False
        self._troubles: dict[str, str] = {}
        self._transferring = asyncio.Lock()
        self._in_transfer: WeakValueDictionary[tuple[str, int], Zone] = WeakValueDictionary()

    def _has(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Backend, method)

    def link(self) -> None:
        title, error = type(self).__name__, self.directive.error
        if not hasattr(self, "_woken"):
            raise error(f"{title}.__init__ is incomplete", "call super().__init__(directive) in it")
        if not (self._has("load") or self._has("find")):
            raise error(
                f"{title} supplies no records", "give it load(self, zone) or find(self, name)"
            )
        if self._has("find") and not self._has("has_children"):
            cause = f"{title} has find, but could not tell a name with children from an absent one"
            raise error(cause, "give it has_children(self, name)")
        check_method(type(self), self.directive, "follow", Backend.follow)
        if (transfer := self.block.plugin("transfer")) and not self._has("load"):
            cause = f"{title} has no load(self, zone), so its zones cannot be transferred"
            self.block.warn(transfer.directive, cause)
        super().link()

    # Keeping up with the store. It begins in `warm_up`, so that `start` is the author's alone.

    async def warm_up(self) -> None:
        use = self.directive
        words = (word for x in (use, *use.options) for word in (x.name, *x.args))
        key = Backend, self.block.root, self.block.view, self.scope, *words
        self._kept = await self.block.share(key, lambda: nullcontext(_Kept()))
        for origin, (_, zone) in self._kept.loaded.items():
            self.served[origin].replace(zone)
        if self._has("follow"):
            self.block.spawn(self._keep_following())
        first = self.block.spawn(self._read_zones())
        self.block.spawn(self._keep_reading(first))
        await asyncio.wait([first], timeout=FIRST_READING_SECONDS)
        for error in first.result() if first.done() and not self._kept.was_read else ():
            if isinstance(error, ConfigError):
                raise error

    async def _keep_following(self) -> None:
        while True:
            try:
                await self.follow()
            except Exception as error:
                self._complain("follow", f"cannot follow changes: {_describe(error)}")
            self._is_followed = False
            if self._has("find"):
                self._void_answers()
            await asyncio.sleep(RETRY_SECONDS)

    async def _keep_reading(self, first: Awaitable[list[Exception]]) -> None:
        began = monotonic()
        errors = await first
        while errors or not self._has("find"):
            took = monotonic() - began
            await asyncio.sleep(min(took, RETRY_SECONDS))  # changes that come in a burst are joined
            pause = min(self.poll_seconds, RETRY_SECONDS) if errors else self.poll_seconds
            with suppress(TimeoutError):
                async with asyncio.timeout(max(pause, min(took / _POLL_SHARE, _LONGEST_PAUSE))):
                    await self._woken.wait()
            began = monotonic()
            errors = await self._read_zones()

    async def _read_zones(self) -> list[Exception]:
        """Of a store that is asked for each name, only the origins, to see that it can be read."""
        self._woken.clear()
        errors = []
        for origin, served in self.served.items():
            try:
                await (self._records_of(origin) if self._has("find") else self._refresh(served))
            except Exception as error:
                errors.append(error)
                outcome = "its last good records stay" if served.zone else "it gets SERVFAIL"
                self._complain(origin, f"cannot read {origin}, so {outcome}: {_describe(error)}")
            else:
                self._kept.was_read = True
                if self._troubles.pop(origin, None):
                    self.log.info("%s can be read again", origin)
        return errors

    async def _refresh(self, served: ServedZone) -> None:
        origin, loaded = served.origin, self._kept.loaded
        rows = await read_rows(self.load, origin)
        distinct = frozenset(rows)
        if origin not in loaded or loaded[origin][0] != distinct:
            steps = self._build(origin, rows, self._kept.next_serial())
            loaded[origin] = distinct, await run_between_queries(steps)
        if served.zone is not loaded[origin][1]:
            served.replace(loaded[origin][1])
            notify_secondaries(self.block, origin)

    def _build(self, origin: str, rows: list[Row], serial: int) -> Steps[Zone]:
        zone = Zone(origin)
        self._troubles.pop(subject := f"rows of {origin}", None)
        for record in parse_rows(rows):
            if not self.scope.covers(record.name):
                cause = f"records outside its zones are left out, such as {record.name}"
                self._warn_once(subject, f"{cause}; write each name in full")
            elif zone.holds(record.name) and self._belongs(record, origin):
                zone.add(record)
            yield
        zone.ensure_soa(serial)
        zone.finish()
        return zone

    def _belongs(self, record: Record, origin: str) -> bool:
        if record.type != "SOA" or record.name == origin:
            return True
        if record.name not in self.served:
            cause = f"the SOA record of {record.name} is left out"
            self._warn_once(f"rows of {origin}", f"{cause}; name that zone in the directive")
        return False

    def troubles(self) -> list[str]:
        """For `corepy status` and `corepy explain`."""
        return [f"{self.name}: {trouble}" for trouble in self._troubles.values()]

    def _complain(self, subject: str, trouble: str) -> None:
        if self._troubles.get(subject) != trouble:
            self._troubles[subject] = trouble
            self.log.error("%s", trouble)

    def _warn_once(self, subject: str, trouble: str) -> None:
        if subject not in self._troubles:
            self._troubles[subject] = trouble
            self.log.warning("%s", trouble)

    # A store that is asked for each name.

    def zone_for(self, request: Request, origin: str) -> Zone | None:
        if not self._has("find"):
            return super().zone_for(request, origin)
        if not self._is_followed:
            request.forbid_caching()  # nothing would tell us that the answer has become wrong
        return PartialZone(
            origin, self._records_of, lambda name: call(self.has_children, name), self._serial()
        )

    async def _records_of(self, name: str) -> list[Record]:
        records = list(parse_rows(await read_rows(self.find, name, may_be_none=True)))
        for other in {record.name for record in records} - {name}:
            raise ValueError(f"find({name!r}) gave a record of {other}; give only that name's")
        return [record for record in records if self._belongs(record, self.origin_of(name) or "")]

    def _void_answers(self) -> None:
        self._kept.next_serial()
        for served in self.served.values():
            served.version.bump()

    def _serial(self) -> int:
        if not self._is_followed:  # it may have changed at any time
            self._kept.serial = max(self._kept.serial, int(time()))
        return self._kept.serial

    def transfer(self, zone: str) -> Transferred:
        if zone in self.served and self._has("find") and self._has("load"):
            return self._load_for_transfer(zone)
        return super().transfer(zone)

    async def _load_for_transfer(self, origin: str) -> Zone:
        """Transfers that run at the same time share one copy."""
        async with self._transferring:
            serial = self._serial()
            if (zone := self._in_transfer.get((origin, serial))) is None:
                rows = await read_rows(self.load, origin)
                zone = await run_between_queries(self._build(origin, rows, serial))
                self._in_transfer[origin, serial] = zone
            return zone


def _describe(error: Exception) -> str:
    if isinstance(error, ConfigError):
        return str(error)
    place = raised_at(error)
    return summary(error) + (f" (at {place})" if place else "")
