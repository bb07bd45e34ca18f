"""A zone that comes from a file, and is read again when the file changes."""

import logging
from pathlib import Path
from typing import NamedTuple

from corepy import Block, ConfigError, Directive, Steps, run_between_queries

from ..datafile import Stamps
from .data import Zone
from .reader import ZoneReader
from .server import ServedZone, notify_secondaries

FILE_OPTIONS = ("reload", "reload_by_mtime", "fallthrough", "upstream")


class Reloading(NamedTuple):
    interval: float
    """0 for never."""
    any_edit: bool
    """An edit counts even under the same serial."""


def read_reloading(directive: Directive, block: Block) -> Reloading:
    interval, any_edit = 60.0, False
    for option in directive.options:
        if option.name == "upstream":
            block.warn(option, "it is retired and ignored, as CNAMEs are followed; remove it")
        elif option.name == "reload":
            option.expect(1, usage="DURATION")
            interval = option.duration()
        elif option.name == "reload_by_mtime":
            option.expect(0)
            any_edit = True
    return Reloading(interval, any_edit)


class ZoneFile(ServedZone):
    def __init__(
        self, origin: str, path: Path, reloading: Reloading, block: Block, log: logging.Logger
    ) -> None:
        super().__init__(origin)
        self.path, self.reloading, self._block, self._log = path, reloading, block, log
        self._stamps = Stamps()

    def read(self) -> Steps[Zone]:
        """If the file cannot be opened, an OSError. Any other fault is a ConfigError."""
        return ZoneReader(self.origin, self._stamps).read(self.path)

    async def follow(self) -> None:
        await self._stamps.follow(self.reloading.interval, self._reload)

    async def _reload(self) -> None:
        kept = "; the last good zone is still served" if self.zone else ""
        try:
            zone = await run_between_queries(self.read())
        except OSError as error:
            trouble = f"cannot read {self.path}: {error.strerror}"
        except ConfigError as error:
            trouble = str(error)
        else:
            self._take(zone)
            return
        if not self._stamps.failed_again:
            self._log.error("%s%s", trouble, kept)

    def _take(self, zone: Zone) -> None:
        if self.zone and self.zone.serial == zone.serial and not self.reloading.any_edit:
            if self.zone.nodes != zone.nodes:
                entry = "%s was edited but its SOA serial is still %d, so it is not reloaded; %s"
                fix = "raise the serial, or add reload_by_mtime"
                self._log.warning(entry, self.path, zone.serial, fix)
            return
        self.replace(zone)
        entry = 'Successfully reloaded zone "%s" in "%s" with %d SOA serial'
        self._log.info(entry, self.origin, self.path, zone.serial)
        notify_secondaries(self._block, self.origin)
