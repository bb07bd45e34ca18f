"""A zone's journal in a ConfigMap, which all replicas read and write."""

import asyncio
import gzip
import logging
import zlib
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

import msgspec

from corepy import ConfigError, Steps, run_between_queries
from corepy.kube import ApiError, Selector
from corepy.kube.kinds import UPDATES_LABEL
from corepy.kube.model import Object
from corepy.kube.watch.from_api import ApiFeed
from corepy.kube.watch.table import Resource, Table
from corepy.zone.data import is_newer

from .changes import Change, Changes, Entry
from .journal import read_journal, write_journal
from .store import ConflictError, FullError, Store, StoreError, next_serial

MAX_SIZE = 1 << 20
"""The API server's limit for the data of a ConfigMap."""
MAX_TEXT = 64 << 20
REQUEST_SECONDS = 4
RETRY_SECONDS = 1
_KEY = "journal.gz"
_FORBIDDEN, _NOT_FOUND, _CONFLICT = 403, 404, 409


class _ConfigMap(Object):
    binary_data: dict[str, bytes] = {}  # noqa: RUF012 - msgspec copies an empty default

    @property
    def journal(self) -> bytes:
        return self.binary_data.get(_KEY, b"")


class ClusterStore(Store):
    """Every transaction starts with a read, and its write fails if another came in between."""

    def __init__(self, origin: str, name: str, feed: ApiFeed, log: logging.Logger) -> None:
        super().__init__(origin)
        self.is_read = self._is_reached = False
        self._name, self._feed, self._log = name, feed, log
        self._namespace = feed.client.namespace or "default"
        self._path = f"/api/v1/namespaces/{self._namespace}/configmaps/{name}"
        self._title = f"ConfigMap {self._namespace}/{name}"
        self._held = _ConfigMap()
        """The one that `changes` is equal to."""
        self._outdated = asyncio.Event()
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        table = Table[_ConfigMap, bytes](Selector.parse(""), lambda item: item.journal, self._seen)
        selector = f"metadata.name={self._name}"
        resource = Resource(
            "v1", "ConfigMap", "configmaps", _ConfigMap, table, selector, namespace=self._namespace
        )
        await self._exits.enter_async_context(self._feed.filling([resource], self._outdated.set))
        self._outdated.set()
        self._exits.callback(asyncio.create_task(self._follow()).cancel)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()
        async with self._turn:
            pass

    def ready(self) -> bool:
        """Also with a damaged journal, which must not take the cluster's other names away."""
        return self._is_reached

    def _seen(self, key: str, old: bytes | None, new: bytes | None) -> None:
        """An event may be older than our last request, so it is only a cue to read."""
        self._outdated.set()

    async def _follow(self) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            try:
                await self.transact(lambda: asyncio.sleep(0))
                self.trouble = ""
            except StoreError as error:
                if str(error) != self.trouble:
                    effect = "is served as it was" if self.is_read else "gets SERVFAIL"
                    self._log.error("%s; until then %s %s", error, self.changes.origin, effect)
                self.trouble = str(error)
                self._outdated.set()
                await asyncio.sleep(RETRY_SECONDS)

    async def _refresh(self) -> None:
        found = await self._request("GET")
        self._is_reached = True
        if self.is_read and found.journal == self._held.journal:
            self._held = found
            return
        try:
            stored = await run_between_queries(self._read(found.journal))
        except ConfigError as error:
            raise StoreError(str(error)) from None
        serial, served = stored.serial, self.changes.serial
        if served is not None and (serial is None or not is_newer(serial, served)):
            # It was deleted, or the cluster was restored. Its changes count, but not its serial.
            serial, stored.file = next_serial(served), self.changes.file
            found = await self._put(found, stored, Entry(serial, stored.file, []))
        differing = await run_between_queries(_differences(self.changes, stored))
        self._held, self.is_read = found, True
        if serial is not None:
            self._take(Entry(serial, stored.file, differing))

    def _read(self, packed: bytes) -> Steps[Changes]:
        unpacker, text = zlib.decompressobj(wbits=31), b""
        with suppress(zlib.error):
            text = unpacker.decompress(packed, MAX_TEXT)
        if packed and not unpacker.eof:
            cause = f"its {_KEY} is damaged, or over {MAX_TEXT >> 20} MiB when unpacked"
            raise ConfigError(self._title, 0, cause, "restore it, or delete it with its changes")
        return read_journal(text, self.changes.origin, self._title, self._log.warning)

    async def _write(self, entry: Entry) -> None:
        self._held = await self._put(self._held, self.changes, entry)

    async def _put(self, old: _ConfigMap, changes: Changes, entry: Entry) -> _ConfigMap:
        text = await run_between_queries(write_journal(changes.after(entry)))
        packed = await asyncio.to_thread(gzip.compress, text, 6, mtime=0)
        if len(packed) + len(_KEY) > MAX_SIZE or len(text) > MAX_TEXT:
            raise FullError(f"{self._title} is full; delete some records, or split the zone")
        if not old.name and (old := await self._create()).journal:
            raise ConflictError(f"another replica has made {self._title}")
        metadata = {"resourceVersion": old.metadata.resource_version}
        patch = {"metadata": metadata, "binaryData": {_KEY: packed}}
        try:
            return await self._request("PATCH", patch, "application/merge-patch+json")
        except ConflictError:
            raise
        except StoreError:
            # Perhaps only the reply was lost.
            if (found := await self._request("GET")).journal != packed:
                raise
            return found

    async def _create(self) -> _ConfigMap:
        """By server-side apply: RBAC can limit that to one name, which it cannot for a POST."""
        metadata = {"name": self._name, "labels": {UPDATES_LABEL: "true"}}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        return await self._request("PATCH", body, "application/apply-patch+yaml")

    async def _request(self, method: str, body: Any = None, media: str | None = None) -> _ConfigMap:
        """The ConfigMap as it then is. One that does not exist has no name."""
        failed = f"cannot {'write' if body else 'read'} {self._title}"
        params = {"fieldManager": "corepy"} if body else None
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                reply = await self._feed.client.request(
                    method, self._path, params=params, body=body, content_type=media
                )
            return msgspec.convert(reply, _ConfigMap)
        except TimeoutError:
            raise StoreError(f"{failed}: no reply in {REQUEST_SECONDS} s") from None
        except msgspec.ValidationError as error:
            raise StoreError(f"{failed}: {error}") from None
        except ApiError as error:
            if error.status == _NOT_FOUND and not body:
                return _ConfigMap()
            if error.status == _CONFLICT:
                raise ConflictError(f"{failed}: other replicas keep changing it") from None
            fix = "; run corepy up again, or grant the Role that corepy check prints"
            raise StoreError(f"{failed}: {error}{fix * (error.status == _FORBIDDEN)}") from None


def _differences(old: Changes, new: Changes) -> Steps[list[Change]]:
    """What turns the one into the other."""
    found: list[Change] = []
    for name in old.by_name.keys() | new.by_name.keys():
        before, after = old.by_name.get(name, {}), new.by_name.get(name, {})
        if before != after:
            found += (new.get(name, kind) for kind in before.keys() | after.keys())
        yield
    return found
