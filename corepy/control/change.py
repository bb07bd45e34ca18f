"""Records or a fault that a test has put in force."""

import asyncio
import warnings
from contextlib import ExitStack
from http import HTTPStatus
from typing import Self

from .endpoint import ControlError, Endpoint

Made = list[tuple[Endpoint, str]]
"""Each server, with the path of an item on it."""


class UnusedFaultError(AssertionError):
    """A fixture's fault has ended, and it had hit no query."""


class UnusedFaultWarning(UserWarning):
    """The same outside a fixture, at the end of the fault's `with` block."""


class Change:
    """Records or a fault that are in force. As a context manager, it ends with the block."""

    def __init__(self, made: Made) -> None:
        self._made = made

    def remove(self) -> None:
        """Raises ControlError if a server has lost it, for the test then ran without it."""
        made, self._made = self._made, []
        try:
            delete_all(made)
        except ControlError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            cause = "The server has restarted and lost it, so the test ran on with unchanged DNS"
            raise ControlError(f"{error}. {cause}", error.status) from None

    def _end(self, interrupted: bool) -> str | None:
        """Remove it, and return any warning."""
        self.remove()
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if warning := self._end(_interrupts(kind)):
            warnings.warn(warning, UnusedFaultWarning, stacklevel=2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if warning := await asyncio.to_thread(self._end, _interrupts(kind)):
            warnings.warn(warning, UnusedFaultWarning, stacklevel=2)


class FaultChange(Change):
    def __init__(self, made: Made, name: str, *, strict: bool) -> None:
        """If it is `strict`, having hit no query is an error, however it is ended."""
        super().__init__(made)
        self._name, self._strict = name, strict

    def remove(self) -> None:
        self._end(interrupted=False)

    def _end(self, interrupted: bool) -> str | None:
        try:
            unused = not interrupted and {_hits(*where) for where in self._made} == {0}
        finally:
            super().remove()
        if not unused:
            return None
        message = (
            f"the fault on {self._name} hit no query, so the test ran with working DNS; check the "
            "name, and that the code asks corepy: use dns.patch_resolver() or corepy run. If the "
            "fault need not hit, pass must_hit=False"
        )
        if self._strict:
            raise UnusedFaultError(message)
        return message


def _interrupts(kind: type[BaseException] | None) -> bool:
    """Such as Ctrl-C or a skip. Any other exception may be one that the test expects."""
    return kind is not None and not issubclass(kind, Exception)


def _hits(endpoint: Endpoint, path: str) -> int | None:
    """None if the server no longer knows."""
    try:
        fault: dict[str, int] = endpoint.call("GET", path)
    except ControlError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        fault = error.body
    return fault.get("hits")


def delete_all(things: Made) -> None:
    """A server that is gone must not leave a fault behind on the others: try all, then raise."""
    with ExitStack() as calls:
        for endpoint, path in reversed(things):
            calls.callback(endpoint.call, "DELETE", path)
