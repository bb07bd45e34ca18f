"""Records or a fault that a test has put in force."""

import asyncio
import warnings
from contextlib import ExitStack
from typing import Self

from .endpoint import ControlError, Endpoint

Made = list[tuple[Endpoint, str]]
"""Each server, with the path of an item on it."""


class UnusedFaultWarning(UserWarning):
    """A fault's `with` block ended, and the fault had hit no query."""


class Change:
    """Records or a fault that are in force. As a context manager, it ends with the block."""

    def __init__(self, made: Made) -> None:
        self._made = made

    def remove(self) -> None:
        made, self._made = self._made, []
        delete_all(made)

    def _end(self) -> str | None:
        """Remove it, and return any warning."""
        self.remove()
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if warning := self._end():
            warnings.warn(warning, UnusedFaultWarning, stacklevel=2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if warning := await asyncio.to_thread(self._end):
            warnings.warn(warning, UnusedFaultWarning, stacklevel=2)


class FaultChange(Change):
    def __init__(self, made: Made, name: str) -> None:
        super().__init__(made)
        self._name = name

    def _end(self) -> str | None:
        try:
            unused = self._made and not any(
                endpoint.call("GET", path)["hits"] for endpoint, path in self._made
            )
        except ControlError:  # It has run out or was cleared, and its hits went with it.
            unused = False
        finally:
            self.remove()
        if not unused:
            return None
        return (
            f"the fault on {self._name} hit no query, so the block ran with working DNS; check the "
            "name, and that the code asks corepy: use dns.patch_resolver() or corepy run"
        )


def delete_all(things: Made) -> None:
    """A server that is gone must not leave a fault behind on the others: try all, then raise."""
    with ExitStack() as calls:
        for endpoint, path in reversed(things):
            calls.callback(endpoint.call, "DELETE", path)
