"""What a report says of one workload.

The summaries, which last, tell what left and what failed. The journals add waste and times.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from corepy.control.gate import Evidence, Finding

from .lookups import Lookup

T = TypeVar("T")
Section = dict[str, Any]

SLOWEST = 5


def workloads(lookups: list[Lookup], evidence: Evidence) -> list[Section]:
    """The causes of failures are as the servers kept them, and have no fixes yet."""
    seen = _grouped(lookups, workload_of)
    ended = _grouped(evidence.lookups, lambda x: (x.namespace or "", x.workload))
    left = _grouped(evidence.outside, lambda x: (x.namespace or "", x.workload))
    return [
        _section(who, seen[who], ended[who], left[who], evidence.since)
        for who in sorted({*seen, *ended, *left})
    ]


def workload_of(lookup: Lookup) -> tuple[str, str]:
    query = lookup.queries[0]
    return query.namespace or "", query.workload or query.client


def _section(
    who: tuple[str, str],
    lookups: list[Lookup],
    ended: list[Finding],
    left: list[Finding],
    since: float,
) -> Section:
    namespace, workload = who
    queries = [query for lookup in lookups for query in lookup.queries]
    count = _counter(lookups, since)
    failed = [_failure(x, count(x)) for x in ended if x.failed]
    captured = {x.asked for x in ended if x.result == "CAPTURED"}
    return {
        "workload": workload,
        "namespace": namespace or None,
        "pods": sorted({query.pod for query in queries if query.pod}),
        "queries": len(queries),
        "lookups": len(lookups),
        "inside": [
            {"name": x.name, "target": x.asked[:-1], "plugin": x.plugin, "lookups": count(x)}
            for x in ended
            if not (x.failed or x.host)
        ],
        "outside": [
            {
                "name": host,
                "written": sorted({x.name for x in same}),
                "lookups": sum(map(count, same)),
                "blocked": all(x.blocked for x in same),
                "first": min(x.first for x in same),
                "last": max(x.last for x in same),
            }
            for host, same in sorted(_grouped(left, lambda x: x.host).items())
        ],
        "failed": sorted(failed, key=lambda failure: (-failure["lookups"], failure["name"])),
        "search_path": _search_path(lookups, len(queries), captured),
        "slowest": _slowest(lookups),
    }


def _counter(lookups: list[Lookup], since: float) -> Callable[[Finding], int]:
    """A summary counts retries too. The journals tell them apart, while they still hold them."""
    counts = Counter[tuple[str, str, str]]()
    for lookup in lookups:
        counts.update({(query.name, query.type, query.result) for query in lookup.queries})
    began = min((x.queries[0].time for x in lookups), default=0)

    def count(finding: Finding) -> int:
        told = counts[finding.asked, finding.type, finding.result]
        is_whole = began <= finding.first or finding.first < since
        return told if told and is_whole else finding.count

    return count


def _failure(finding: Finding, lookups: int) -> Section:
    is_literal = finding.asked == f"{finding.name}." and not finding.searched
    rcodes = {"DROPPED": None, **dict.fromkeys(("NODATA", "TRUNCATED", "CAPTURED"), "NOERROR")}
    return {
        "name": finding.name,
        "asked": finding.asked if is_literal else finding.name,
        "type": finding.type,
        "lookups": lookups,
        "first": finding.first,
        "last": finding.last,
        "rcode": rcodes.get(finding.result, finding.result),
        "result": finding.result,
        "faulted": any(cause.code == "fault" for cause in finding.causes),
        "plugin": (finding.cause or finding).plugin or None,
        "causes": msgspec.to_builtins(finding.causes),
    }


def _search_path(lookups: list[Lookup], queries: int, captured: set[str]) -> Section:
    wasted = sum(lookup.wasted for lookup in lookups)
    resolved = [lookup for lookup in lookups if lookup.answer and lookup.meant not in captured]
    wasteful = _grouped((x for x in resolved if x.wasted), lambda x: (x.asked, x.meant))
    names = [
        {"name": asked, "lookups": len(same), "wasted": sum(x.wasted for x in same), "write": meant}
        for (asked, meant), same in wasteful.items()
    ]
    names.sort(key=lambda name: (-name["wasted"], name["name"]))
    ndots, fix = _better_ndots(resolved), None
    if names:
        fix = f'write names in full with a trailing dot, such as "{names[0]["write"]}"'
    if ndots:
        fix = f"set ndots to {ndots} in the pod's dnsConfig.options, or {fix}"
    share = round(wasted / (queries or 1), 3)
    return {"wasted": wasted, "share": share, "names": names, "ndots": ndots, "fix": fix}


def _better_ndots(resolved: list[Lookup]) -> int | None:
    """One that helps and breaks no name seen: musl never searches for a name with so many dots."""
    whole = [x.asked.count(".") for x in resolved if x.wasted and x.meant == f"{x.asked}."]
    least = max((_dots_if_searched(lookup) + 1 for lookup in resolved), default=1)
    helped = [dots for dots in whole if dots >= max(least, 1)]
    return max(least, min(*helped, 2)) if helped else None


def _dots_if_searched(lookup: Lookup) -> int:
    """How many dots it had, if it may have needed the search path; else -1."""
    if len(lookup.names) > 1:
        return -1 if lookup.meant == f"{lookup.asked}." else lookup.asked.count(".")
    short, found, _ = lookup.meant.partition(f".{lookup.queries[0].namespace}.svc.")
    return short.count(".") if found else -1


def _slowest(lookups: list[Lookup]) -> list[Section]:
    names = [
        {"name": name, "seconds": round(max(x.seconds for x in same), 6), "lookups": len(same)}
        for name, same in _grouped(lookups, _shown).items()
    ]
    return sorted(names, key=lambda name: -name["seconds"])[:SLOWEST]


def _shown(lookup: Lookup) -> str:
    return lookup.asked.removesuffix(".") or "."


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
