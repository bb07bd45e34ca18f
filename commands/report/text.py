"""A report for people."""

from collections.abc import Iterator
from itertools import chain

from corepy import printable
from corepy.control.gate.replicas import clock

from .. import terminal
from .findings import Section

_MOST_ROWS = 40
_MOST_WASTEFUL = 5


def print_report(report: Section, *, annotate: bool = False, err: bool = False) -> None:
    """With `annotate`, only what GitHub Actions is to show on a pull request."""
    lines = _annotations(report) if annotate else chain(_lines(report), _verdict(report))
    for line in lines:
        terminal.say(line, err=err)


def print_verdict(report: Section) -> None:
    """To standard error, for a report that goes to a file."""
    for line in _verdict(report):
        terminal.say(line, err=True)


def _verdict(report: Section) -> Iterator[terminal.Part]:
    if gate := report["gate"]:
        yield ""
        yield from ((f"{x['title']}: {x['message']}", "red") for x in gate["problems"])
        yield gate["conclusion"], "bold green" if gate["passed"] else "bold red"
    else:
        for gap in report["gaps"]:
            yield f"Look-ups may be missing: {gap['message']}", "yellow"


def _annotations(report: Section) -> Iterator[str]:
    if gate := report["gate"]:
        yield from (_annotation("error", x["title"], x["message"]) for x in gate["problems"])
        yield gate["conclusion"]
        return
    for workload in report["workloads"]:
        for kind in ("outside", "failed"):
            for item in workload[kind]:
                yield _annotation("warning", kind, f"{_who(workload)} looked up {item['name']}")
    yield from (_annotation("warning", "no proof", gap["message"]) for gap in report["gaps"])


def _annotation(level: str, title: str, message: str) -> str:
    return f"::{level} title=DNS {title}::{printable(message).replace('%', '%25')}"


def _who(workload: Section) -> str:
    where = f" in {workload['namespace']}" if workload["namespace"] else ""
    return f"{workload['workload']}{where}"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f}ms"


def _lines(report: Section) -> Iterator[terminal.Part]:
    since = f"since {clock(report['since'])}"
    if report["workloads"]:
        yield f"Look-ups {since}. The journals hold {_counts(report)}."
    elif report["namespace"]:
        yield f"No query from the namespace {report['namespace']} was seen {since}; -A covers all."
    else:
        yield f"No query was seen {since}."
    for workload in report["workloads"]:
        counts = f": {_counts(workload)}" if workload["queries"] else ""
        yield from ("", (_who(workload) + counts, "bold"))
        yield from _section("Outside hosts", {x["name"]: _outside(x) for x in workload["outside"]})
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


def _outside(host: Section) -> str:
    aliases = ", ".join(name for name in host["written"] if name != host["name"])
    notes = [_lookups(host), aliases and f"as {aliases}", "blocked" if host["blocked"] else ""]
    return ", ".join(filter(None, notes))


def _failed(failures: list[Section]) -> Iterator[terminal.Part]:
    if failures:
        yield "  Failed", "cyan"
    for x in failures[:_MOST_ROWS]:
        yield f"    {x['name']} {x['type']}: {x['result']}, {_lookups(x)}", "red"
        for cause in x["causes"]:
            yield f"      {cause['code']}{' (now)' * cause['now']}: {cause['message']}"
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


def _lookups(item: Section) -> str:
    return f"{item['lookups']} look-up{'s' * (item['lookups'] != 1)}"


def _counts(item: Section) -> str:
    return f"{_lookups(item)} in {item['queries']} {'query' if item['queries'] == 1 else 'queries'}"
