"""Something made from certificate files, and made again when they change."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from corepy import FileWatch, file_stamp

T = TypeVar("T")
_RETRY_SECONDS = 1


class Reloading(Generic[T]):
    """`make` raises a ValueError that gives the cause."""

    def __init__(self, paths: Sequence[Path], make: Callable[[], T], log: logging.Logger) -> None:
        self._paths, self._make, self._log = paths, make, log
        self._watch = FileWatch()
        self._loaded = self._tried = self._note()
        self._value = make()
        self._retry_at = 0.0

    def _note(self) -> list[object]:
        for path in self._paths:
            self._watch.note(path)
        return [file_stamp(path) for path in self._paths]

    def current(self) -> T:
        """Called for each new connection. Looking at the files costs far less than a handshake.

        It need not wait for the writer: the next connection reads whatever comes after.
        """
        is_retry = self._tried != self._loaded and monotonic() >= self._retry_at
        if is_retry or self._watch.wait(self._paths) is not None:
            before, self._tried = self._tried, self._note()
            self._retry_at = monotonic() + _RETRY_SECONDS
            try:
                self._value = self._make()
            except ValueError as error:
                if self._tried != before:
                    self._log.error("the previous certificate stays in use: %s", error)
            else:
                if self._tried != self._loaded:
                    self._log.info("loaded the changed certificate from %s", self._paths[0])
                self._loaded = self._tried
        return self._value
