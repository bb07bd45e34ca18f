"""A query as a line: plain for a pipe, and in coloured columns for a terminal."""

import shutil
import sys
from datetime import UTC, datetime

from corepy import printable
from corepy.control.client import LoggedQuery

from .terminal import Colours, milliseconds

_SLOW_SECONDS = 0.1
_COLOURS = {"NOERROR": "green", "NODATA": "dim", "NXDOMAIN": "yellow", "TRUNCATED": "magenta"}
_HEADER = ("TIME", "CLIENT", "TYPE", "RESULT", "TOOK", "NAME")


def result_of(query: LoggedQuery) -> str:
    if query.truncated:
        return "TRUNCATED"
    if query.rcode == "NOERROR" and not query.answers:
        return "NODATA"
    return query.rcode or "DROPPED"


def values_of(query: LoggedQuery) -> list[str]:
    return [line.split(maxsplit=4)[-1] for line in query.answers]


def _client(query: LoggedQuery) -> str:
    return f"{query.namespace}/{query.pod}" if query.pod else query.client


def plain_line(query: LoggedQuery) -> str:
    moment = datetime.fromtimestamp(query.time, UTC).isoformat(timespec="milliseconds")
    words = [moment.replace("+00:00", "Z"), _client(query), query.type, query.name]
    words += [query.rcode or "DROPPED", milliseconds(query.duration), query.plugin or "-"]
    return printable(" ".join([*words, *values_of(query)]))


class Table:
    """The name and its answers come last, for they vary most. Only the answers are ever cut."""

    def __init__(self) -> None:
        self._paint = Colours(sys.stdout)
        self._client_width = 0

    def lines(self, queries: list[LoggedQuery]) -> list[str]:
        columns, first = shutil.get_terminal_size().columns, not self._client_width
        widest = max((len(_client(query)) for query in queries), default=0)
        self._client_width = min(max(self._client_width, widest, 15), max(15, columns // 4))
        header = [self._paint(" ".join(self._cells(*_HEADER)), "bold")] if first else []
        return header + [self._line(query, columns) for query in queries]

    def _cells(
        self, time: str, client: str, type: str, result: str, took: str, name: str
    ) -> list[str]:
        client = _cut(client, self._client_width).ljust(self._client_width)
        return [f"{time:8}", client, f"{type:5}", f"{result:9}", f"{took:>7}", name]

    def _line(self, query: LoggedQuery, columns: int) -> str:
        result, slow = result_of(query), query.duration >= _SLOW_SECONDS
        clock = f"{datetime.fromtimestamp(query.time):%H:%M:%S}"
        took, name = milliseconds(query.duration), printable(query.name)
        cells = self._cells(clock, printable(_client(query)), query.type, result, took, name)
        styles = ["dim", "cyan", "", _COLOURS.get(result, "red"), "red" if slow else "dim"]
        styles.append("bold" if query.answers or query.faulted else "")
        if query.faulted or query.plugin == "control":
            cells.append("[fault]" if query.faulted else "[override]")
            styles.append("magenta")
        room = columns - sum(len(cell) + 1 for cell in cells)
        if query.answers and room > 1:
            cells.append(_cut(printable(", ".join(values_of(query))), room))
            styles.append("green")
        return " ".join(map(self._paint, cells, styles))


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
