"""A report for people."""

from collections.abc import Iterator
from datetime import datetime

from .. import terminal
from .findings import Finding

_MOST_ROWS = 40
_MOST_WASTEFUL = 5


def print_report(report: Finding, *, err: bool = False) -> None:
    for line in _lines(report):
        terminal.say(line, err=err)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f}ms"


def _lines(report: Finding) -> Iterator[terminal.Part]:
    if not report["queries"]:
        where = f" from the namespace {report['namespace']}; -A covers all"
        yield f"The journal holds no query{where if report['namespace'] else ''}."
        return
    yield f"{_counts(report)} since {datetime.fromtimestamp(report['since']):%Y-%m-%d %H:%M:%S}"
    for workload in report["workloads"]:
        where = f" in {workload['namespace']}" if workload["namespace"] else ""
        yield from ("", (f"{workload['workload']}{where}: {_counts(workload)}", "bold"))
        yield from _section("Outside hosts", {x["name"]: _lookups(x) for x in workload["outside"]})
        yield from _failed(workload["failed"])
        if (path := workload["search_path"])["wasted"]:
            waste = f"{path['wasted']} of {workload['queries']} queries wasted"
            yield f"  Search path: {waste} ({path['share']:.0%})", "cyan"
            yield from _rows(
                {x["name"]: f"{x['wasted']} wasted" for x in path["names"]}, _MOST_WASTEFUL
            )
            yield from [f"    fix: {path['fix']}"] if path["fix"] else []
        yield from _section(
            "Slowest", {x["name"]: milliseconds(x["seconds"]) for x in workload["slowest"]}
        )
    for note in report["unchecked"]:
        yield from ("", (f"Note: {note}", "yellow"))


def _failed(failures: list[Finding]) -> Iterator[terminal.Part]:
    if failures:
        yield "  Failed", "cyan"
    for x in failures[:_MOST_ROWS]:
        yield f"    {x['name']} {x['type']}: {x['result']}, {_lookups(x)}", "red"
        for cause in x["causes"]:
            yield f"      {cause['code']}: {cause['message']}"
            if cause["fix"]:
                yield f"      fix: {cause['fix']}"
    yield from _more(len(failures) - _MOST_ROWS)


def _section(title: str, rows: dict[str, str]) -> list[terminal.Part]:
    return [(f"  {title}", "cyan"), *_rows(rows, _MOST_ROWS)] if rows else []


def _rows(rows: dict[str, str], most: int) -> list[terminal.Part]:
    width = max(map(len, shown := list(rows)[:most]), default=0)
    return [*(f"    {name:{width}}  {rows[name]}" for name in shown), *_more(len(rows) - most)]


def _more(count: int) -> list[terminal.Part]:
    return [(f"    and {count} more, which -o json lists", "dim")] if count > 0 else []


def _lookups(item: Finding) -> str:
    return f"{item['lookups']} look-up{'s' * (item['lookups'] != 1)}"


def _counts(item: Finding) -> str:
    return f"{_lookups(item)} in {item['queries']} {'query' if item['queries'] == 1 else 'queries'}"
