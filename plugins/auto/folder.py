"""Finding the zone files in a folder."""

import asyncio
import os
import re
from pathlib import Path

from corepy import Block, Directive, Steps, normalize_name, parse_regex

from ..shared.datafile import LastGood
from ..shared.zone.source import ZoneFile, read_interval

MAX_ENTRIES = 100_000
"""Files and folders that one scan looks at."""
MAX_ZONES = 10_000
_PLACE = re.compile(r"\{(\w+)\}", re.ASCII)


class Folder:
    """One `auto` directive: where its files are, and which zone each of them holds."""

    def __init__(self, use: Directive, option: Directive, block: Block) -> None:
        usage = "DIR [REGEXP ORIGIN_TEMPLATE]"
        if len(option.expect(1, 3, usage)) == 2:
            raise option.error("the origin's template is missing", f"write: directory {usage}")
        self.option, self.path = option, block.path(option.args[0])
        self.interval = read_interval(use, block)
        self._pattern = option.regex(1) if option.args[1:] else parse_regex(r"db\.(.*)")
        self._template = option.text(2, "{1}")
        if not self._pattern.groups:
            raise option.error("the expression has no group", r"write it as db\.(.*)")
        groups = {*map(str, range(self._pattern.groups + 1)), *self._pattern.groupindex}
        for place in sorted(set(_PLACE.findall(self._template)) - groups):
            raise option.error(f"the expression has no group for {{{place}}}")
        self.files: dict[str, tuple[ZoneFile, asyncio.Task[None]]] = {}
        self.good: dict[str, LastGood] = {}
        """By zone. The next configuration gets it."""
        self.troubles: list[str] = []
        """What the latest scan met."""

    def scan(self) -> Steps[dict[str, Path]]:
        """Each zone's file. If a folder cannot be listed it is an OSError, not an empty list."""
        found: dict[str, Path] = {}
        self.troubles = []
        waiting, visited, count = [self.path], set(), 0
        while waiting:
            folder = waiting.pop()
            if (real := folder.resolve()) in visited:
                continue
            visited.add(real)
            try:
                names = sorted(os.listdir(folder))  # noqa: PTH208 - paths cost far more to sort
            except (FileNotFoundError, PermissionError) as error:
                if folder is self.path and isinstance(error, PermissionError):
                    raise
                self.troubles.append(f"cannot list {folder}: {error.strerror}")
                continue
            count += len(names)
            # A ConfigMap volume has a second copy of everything in folders that start with "..".
            paths = (folder / name for name in names if not name.startswith(".."))
            for path in paths:
                if count > MAX_ENTRIES or len(found) > MAX_ZONES:
                    raise OSError(0, f"it has over {MAX_ENTRIES} files or {MAX_ZONES} zones")
                if path.is_dir():
                    waiting.insert(0, path)
                elif (origin := self._origin_of(path)) and path.is_file():
                    first = found.setdefault(origin, path)
                    if first is not path:
                        self.troubles.append(f"{path} is ignored, as {first} holds {origin} too")
                yield
        return found

    def _origin_of(self, path: Path) -> str | None:
        def group(place: re.Match[str]) -> str:
            return match.group(int(place[1]) if place[1].isdigit() else place[1]) or ""

        try:
            if not (match := self._pattern.search(path.name)):
                return None
            text = _PLACE.sub(group, self._template)
            return normalize_name(text) if text else None
        except ValueError as error:
            self.troubles.append(f"{path} is ignored: {error}")
            return None
