"""A zone that comes from a file, and is read again when the file changes."""

import logging
from pathlib import Path

from corepy import Block, Directive, Steps
from corepy.zone.data import Zone, is_newer
from corepy.zone.server import ServedZone, notify_secondaries

from ..datafile import DataFile, Reader
from .reader import ZoneReader

FILE_OPTIONS = ("reload", "reload_by_mtime", "fallthrough", "upstream")


def read_interval(directive: Directive, block: Block) -> float:
    """Between two looks at the files; 0 for never."""
    interval = 60.0
    for option in directive.options:
        if option.name == "upstream":
            block.warn(option, "it is retired and ignored, as CNAMEs are followed; remove it")
        elif option.name == "reload":
            option.expect(1, usage="DURATION")
            interval = option.duration()
        elif option.name == "reload_by_mtime":  # every edit counts anyway
            option.expect(0)
    return interval


class ZoneFile(ServedZone, DataFile[Zone]):
    kept = "the last good zone is still served"

    def __init__(
        self, origin: str, path: Path, interval: float, block: Block, log: logging.Logger
    ) -> None:
        ServedZone.__init__(self, origin)
        DataFile.__init__(self, path, interval, block, log)

    def parse(self, path: Path, read: Reader) -> Steps[Zone]:
        return ZoneReader(self.origin, read).read(path)

    def take(self, data: Zone, *, edited: bool) -> None:
        before = self.zone
        self.replace(data)
        if not edited:
            return
        entry = 'Successfully reloaded zone "%s" in "%s" with %d SOA serial'
        self.log.info(entry, self.origin, self.path, data.serial)
        is_unseen = before and not is_newer(data.serial, before.serial)
        if before and is_unseen and self.block.plugin("transfer") and before.nodes != data.nodes:
            entry = "the SOA serial of %s did not rise, so secondaries miss this edit; raise it"
            self.log.warning(entry, self.path)
        notify_secondaries(self.block, self.origin)
