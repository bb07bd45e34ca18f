"""Calling a backend's methods, and making records of the rows that they give."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from typing import Any

from ..wire.names import normalize_name
from ..wire.record import Record
from ..wire.response import to_records

Row = str | Record
Rows = Iterable[Row] | AsyncIterable[Row]
CALL_SECONDS = 30


async def call(method: Callable[[str], Any], name: str) -> Any:
    """Run an author's method to its end, whichever kind of function it is."""

    def in_thread() -> Any:
        result = method(name)
        return list(result) if isinstance(result, Iterator) else result

    is_async = inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
    async with asyncio.timeout(CALL_SECONDS):
        result = method(name) if is_async else await asyncio.to_thread(in_thread)
        if inspect.isawaitable(result):
            result = await result
        return [row async for row in result] if isinstance(result, AsyncIterable) else result


async def read_rows(
    method: Callable[[str], Any], name: str, *, may_be_none: bool = False
) -> list[Row]:
    result = await call(method, name)
    if result is None and may_be_none:
        return []
    is_single = result is None or isinstance(result, Row | bytes)
    rows: list[Any] = [result] if is_single else list(result)
    for kind in set(map(type, rows)):
        if not issubclass(kind, Row):
            cause = f"{method.__name__} gave {kind.__name__}"
            raise TypeError(f"{cause}; give zone-file lines or Records")
    return rows


def parse_rows(rows: list[Row]) -> Iterator[Record]:
    for row in rows:
        for record in to_records(row):
            yield record._replace(name=normalize_name(record.name))
