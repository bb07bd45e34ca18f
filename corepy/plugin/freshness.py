"""One rule for freshness: an answer is kept only while what it was made from is unchanged."""

from collections.abc import Hashable, Iterable

import msgspec


class Version(msgspec.Struct, eq=False, gc=False):
    """Stands for data that can change. Pass it to `Request.depend_on` when reading the data."""

    number: int = 0

    def bump(self) -> None:
        """Call on each change. Cached and replayed answers that depended on it are void."""
        self.number += 1
        ANY_CHANGE.number += 1


ANY_CHANGE = Version()
"""Moves with every version. While it stands still, nothing needs checking."""
Read = tuple[Version, int]


def unchanged(reads: Iterable[Read]) -> bool:
    for version, number in reads:  # noqa: SIM110 - a generator is three times as slow
        if version.number != number:
            return False
    return True


class Versions:
    """A version for every possible key, present or absent, in fixed memory.

    Keys share versions by hash. That can void an answer needlessly, but never keeps a stale one.
    """

    def __init__(self, size: int = 16384) -> None:
        self._size = size
        self._versions: list[Version | None] = [None] * size
        """Each is made when it is first asked for. Until then nothing can depend on it."""

    def __getitem__(self, key: Hashable) -> Version:
        at = hash(key) % self._size
        if (version := self._versions[at]) is None:
            version = self._versions[at] = Version()
        return version

    def bump(self, key: Hashable) -> None:
        if version := self._versions[hash(key) % self._size]:
            version.bump()

    def bump_all(self) -> None:
        for version in filter(None, self._versions):
            version.bump()
