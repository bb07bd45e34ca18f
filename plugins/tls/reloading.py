"""Something made from certificate files, and made again when they change."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Generic, TypeVar

from corepy import file_stamp

T = TypeVar("T")
_RETRY_SECONDS = 1


class Reloading(Generic[T]):
    """`make` raises a ValueError that gives the cause."""

    def __init__(self, paths: Sequence[Path], make: Callable[[], T], log: logging.Logger) -> None:
        self._paths, self._make, self._log = paths, make, log
        self._loaded = self._tried = self._stamps()
        self._value = make()
        self._retry_at = 0.0

    def _stamps(self) -> list[object]:
        return [file_stamp(path) for path in self._paths]

    def current(self) -> T:
        """Called for each new connection. Looking at the files costs far less than a handshake."""
        stamps = self._stamps()
        is_new = stamps != self._tried
        if stamps != self._loaded and (is_new or monotonic() >= self._retry_at):
            self._tried, self._retry_at = stamps, monotonic() + _RETRY_SECONDS
            try:
                self._value = self._make()
            except ValueError as error:
                if is_new:
                    self._log.error("the previous certificate stays in use: %s", error)
            else:
                self._loaded = stamps
                self._log.info("loaded the changed certificate from %s", self._paths[0])
        return self._value
