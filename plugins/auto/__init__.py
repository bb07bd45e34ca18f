"""auto: serve the zone files that are in a folder, as they come and go."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from corepy import ConfigError, Directive, FileWatch, run_at_once, run_between_queries
from corepy.zone.server import ZoneServer, notify_secondaries

from ..shared.datafile import LastGood
from ..shared.zone.source import FILE_OPTIONS, ZoneFile
from .folder import Folder


class Auto(ZoneServer):
    """auto [ZONES...] { directory DIR [REGEXP ORIGIN_TEMPLATE]; reload DURATION }"""

    name = "auto"
    in_diagnosis = "remote"

    def __init__(self, directive: Directive) -> None:
        uses, block = directive.occurrences, self.block
        scope = [zone for use in uses for zone in use.zones(default=block.zones)]
        super().__init__(scope, (zone for use in uses for zone in use.fallthrough()))
        self._folders: list[Folder] = []
        for use in uses:
            use.known_options("directory", *FILE_OPTIONS)
            if option := use.option("directory"):
                self._folders.append(Folder(use, option, block))
            else:
                block.warn(use, "it serves nothing; add directory DIR in its braces")
        if block.checking:
            for folder in self._folders:
                self._check(folder)

    def _check(self, folder: Folder) -> None:
        try:
            found = run_at_once(folder.scan())
        except OSError as error:
            found, folder.troubles = {}, [f"cannot list {folder.path}: {error.strerror}"]
        for origin, path in found.items():
            file = ZoneFile(origin, path, folder.interval, self.block, self.log)
            try:
                file.check()
            except (OSError, ConfigError) as error:
                folder.troubles.append(f"{origin} is not loaded: {file.describe(error)}")
        for trouble in folder.troubles:
            self.block.warn(folder.option, trouble)

    async def start(self) -> None:
        for folder in self._folders:
            key = self.name, folder.path, *folder.option.args[1:]
            folder.good = await self.block.share(key, lambda: nullcontext({}))
            await self._refresh(folder)

    def activate(self) -> None:
        for origin in self.served:
            notify_secondaries(self.block, origin)
        for folder in self._folders:
            if folder.interval:
                self.block.spawn(self._follow(folder))

    async def _follow(self, folder: Folder) -> None:
        while True:
            await asyncio.sleep(folder.interval)
            for origin in await self._refresh(folder):
                notify_secondaries(self.block, origin)

    async def _refresh(self, folder: Folder) -> list[str]:
        """Add and remove zones to match the folder. Return those that are new."""
        known, added = set(folder.troubles), []
        found = await self._scan(folder)
        for origin in folder.good.keys() - found.keys():
            del folder.good[origin]
        for origin in folder.files.keys() - found.keys():
            self._remove(folder, origin)
            self.log.info("Deleting zone `%s'", origin)
        for origin, path in found.items():
            if await self._take(folder, origin, path):
                added.append(origin)
        for trouble in folder.troubles:
            if trouble not in known:
                self.log.warning("%s", trouble)
        return added

    async def _scan(self, folder: Folder) -> dict[str, Path]:
        """A zone goes only if its file stays away, for editors and `git` put theirs back."""
        known = {x: next(iter(good.contents)) for x, good in folder.good.items() if good.contents}
        known |= {origin: file.path for origin, (file, _) in folder.files.items()}
        try:
            found = await run_between_queries(folder.scan())
            if known.keys() <= found.keys():
                return found
            await asyncio.sleep(FileWatch.UNFINISHED_SECONDS)
            return found | await run_between_queries(folder.scan())
        except OSError as error:
            folder.troubles = [f"cannot list {folder.path}: {error.strerror}; its zones stay"]
            return known

    async def _take(self, folder: Folder, origin: str, path: Path) -> bool:
        if origin in folder.files and folder.files[origin][0].path == path:
            return False
        file = ZoneFile(origin, path, folder.interval, self.block, self.log)
        try:
            await file.start(folder.good.setdefault(origin, LastGood()))
        except (OSError, ConfigError) as error:
            folder.troubles.append(f"{origin} is not loaded: {file.describe(error)}")
            return False
        if origin in folder.files:
            self._remove(folder, origin)
        elif origin in self.served:
            folder.troubles.append(f"{path} is ignored, as another auto has {origin}")
            return False
        task = self.block.spawn(file.follow())
        folder.files[origin], self.served[origin] = (file, task), file
        self.listing.bump()
        self.log.info("Inserting zone `%s' from: %s", origin, path)
        return True

    def _remove(self, folder: Folder, origin: str) -> None:
        folder.files.pop(origin)[1].cancel()
        del self.served[origin]
        self.listing.bump()
