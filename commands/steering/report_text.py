"""A report for people."""

from collections.abc import Iterator
from datetime import datetime
from typing import TextIO

from corepy import printable

from .findings import Finding
from .terminal import Colours, milliseconds

_MOST_ROWS = 40
_MOST_WASTEFUL = 5
Line = tuple[str, str]
"""Text and its style."""


def print_report(report: Finding, stream: TextIO) -> None:
    paint = Colours(stream)
    for text, style in _lines(report):
        print(paint(printable(text), style), file=stream)
    stream.flush()


def _lines(report: Finding) -> Iterator[Line]:
    if not report["queries"]:
        yield "The journal holds no query.", ""
        return
    yield f"{_counts(report)} since {datetime.fromtimestamp(report['since']):%Y-%m-%d %H:%M:%S}", ""
    for workload in report["workloads"]:
        where = f" in {workload['namespace']}" if workload["namespace"] else ""
        yield "", ""
        yield f"{workload['workload']}{where}: {_counts(workload)}", "bold"
        yield from _outside(workload["outside"])
        yield from _failed(workload["failed"])
        yield from _search_path(workload["search_path"], workload["queries"])
        yield "  Slowest", "cyan"
        yield from _rows([(x["name"], milliseconds(x["seconds"])) for x in workload["slowest"]])
    for note in report["unchecked"]:
        yield "", ""
        yield f"Note: {note}", "yellow"


def _outside(hosts: list[Finding]) -> Iterator[Line]:
    if hosts:
        yield "  Outside hosts", "cyan"
        yield from _rows([(x["name"], _lookups(x)) for x in hosts[:_MOST_ROWS]])
        yield from _more(len(hosts) - _MOST_ROWS)


def _failed(failures: list[Finding]) -> Iterator[Line]:
    if failures:
        yield "  Failed", "cyan"
    for x in failures[:_MOST_ROWS]:
        yield f"    {x['name']} {x['type']}: {x['result']}, {_lookups(x)}", "red"
        for cause in x["causes"]:
            yield f"      {cause['code']}: {cause['message']}", ""
            if cause["fix"]:
                yield f"      fix: {cause['fix']}", ""
    yield from _more(len(failures) - _MOST_ROWS)


def _search_path(path: Finding, queries: int) -> Iterator[Line]:
    if path["wasted"]:
        yield (
            f"  Search path: {path['wasted']} of {queries} queries wasted ({path['share']:.0%})",
            "cyan",
        )
        yield from _rows(
            [(x["name"], f"{x['wasted']} wasted") for x in path["names"][:_MOST_WASTEFUL]]
        )
        yield from _more(len(path["names"]) - _MOST_WASTEFUL)
        if path["fix"]:
            yield f"    fix: {path['fix']}", ""


def _rows(rows: list[tuple[str, str]]) -> Iterator[Line]:
    width = max((len(name) for name, _ in rows), default=0)
    return ((f"    {name:{width}}  {value}", "") for name, value in rows)


def _more(count: int) -> Iterator[Line]:
    if count > 0:
        yield f"    and {count} more, which -o json lists", "dim"


def _lookups(item: Finding) -> str:
    return f"{item['lookups']} look-up{'s' * (item['lookups'] != 1)}"


def _counts(item: Finding) -> str:
    return f"{_lookups(item)} in {item['queries']} {'query' if item['queries'] == 1 else 'queries'}"
