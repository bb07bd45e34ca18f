"""What a report says of one workload, from its look-ups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from corepy.control.client import LoggedQuery

from .lookups import Lookup

Finding = dict[str, Any]

SLOWEST = 5
_REVERSE = (".in-addr.arpa.", ".ip6.arpa.")


def workloads(lookups: list[Lookup], domain: str) -> list[Finding]:
    """The causes of failures are left to fill in."""
    groups = _grouped(lookups, lambda lookup: _workload(lookup.queries[0]))
    return [_findings(space, name, groups[space, name], domain) for space, name in sorted(groups)]


def _workload(query: LoggedQuery) -> tuple[str, str]:
    pod = query.pod and f"Pod/{query.pod}"
    return query.namespace or "", query.workload or pod or query.client


def _findings(namespace: str, workload: str, lookups: list[Lookup], domain: str) -> Finding:
    queries = [query for lookup in lookups for query in lookup.queries]
    return {
        "workload": workload,
        "namespace": namespace or None,
        "pods": sorted({query.pod for query in queries if query.pod}),
        "queries": len(queries),
        "lookups": len(lookups),
        "outside": _outside(lookups, domain),
        "failed": _failed(lookups),
        "search_path": _search_path(lookups, len(queries)),
        "slowest": _slowest(lookups),
    }


def _outside(lookups: list[Lookup], domain: str) -> list[Finding]:
    hosts = Counter(host for lookup in lookups if (host := _outside_host(lookup, domain)))
    return [{"name": host[:-1], "lookups": count} for host, count in sorted(hosts.items())]


def _outside_host(lookup: Lookup, domain: str) -> str | None:
    name = lookup.meant
    queries = [query for query in lookup.queries if query.name == name]
    if name.endswith(_REVERSE) or not any(query.outside for query in queries):
        return None
    # For an ExternalName, it is the target that is outside.
    aliases = [x[4] for query in queries for x in map(str.split, query.answers) if x[3] == "CNAME"]
    host = next((x for x in (name, *aliases) if not f".{x}".endswith(f".{domain}")), None)
    # A walk for a cluster name that does not exist ends outside as well.
    return host if host and (lookup.answer or host.count(".") > 1) else None


def _failed(lookups: list[Lookup]) -> list[Finding]:
    # Clients that ask for AAAA or HTTPS on the side are content with the address.
    reached = {x.meant for x in lookups if x.answer}
    failures = [x for x in lookups if not x.answer and not _is_optional(x, reached)]
    found = []
    for (_, type), same in _grouped(failures, lambda x: (x.asked, _type(x))).items():
        query = _deciding(same[-1])
        found.append(
            {
                "name": _shown(same[-1]),
                "asked": same[-1].asked,
                "type": type,
                "lookups": len(same),
                "rcode": query.rcode,
                "result": query.result,
                "faulted": _is_injected(query),
                "plugin": query.plugin or None,
                "causes": [],
            }
        )
    return sorted(found, key=lambda failure: (-failure["lookups"], failure["name"]))


def _is_optional(lookup: Lookup, reached: set[str]) -> bool:
    empty = {query.name for query in lookup.queries if query.rcode == "NOERROR"}
    return _type(lookup) in ("AAAA", "HTTPS", "SVCB") and not empty.isdisjoint(reached)


def _is_injected(query: LoggedQuery) -> bool:
    """Whether a fault gave the reply. A delay only holds up what another plugin says."""
    return query.faulted and query.plugin in ("control", "faults")


def _deciding(lookup: Lookup) -> LoggedQuery:
    """The query that tells most about a failure."""
    meant = lookup.meant

    def rank(query: LoggedQuery) -> tuple[bool, ...]:
        broke = query.rcode not in ("NOERROR", "NXDOMAIN")
        return _is_injected(query), broke, query.rcode == "NOERROR", query.name == meant

    return max(
        (q for q in reversed(lookup.queries) if not q.truncated),
        key=rank,
        default=lookup.queries[-1],
    )


def _search_path(lookups: list[Lookup], queries: int) -> Finding:
    wasted = sum(lookup.wasted for lookup in lookups)
    resolved = [lookup for lookup in lookups if lookup.answer]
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
    share = round(wasted / queries, 3)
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


def _slowest(lookups: list[Lookup]) -> list[Finding]:
    names = [
        {"name": name, "seconds": round(max(x.seconds for x in same), 6), "lookups": len(same)}
        for name, same in _grouped(lookups, _shown).items()
    ]
    return sorted(names, key=lambda name: -name["seconds"])[:SLOWEST]


def _shown(lookup: Lookup) -> str:
    return lookup.asked.removesuffix(".") or "."


def _type(lookup: Lookup) -> str:
    return min(query.type for query in lookup.queries)


def _grouped(lookups: Iterable[Lookup], key: Callable[[Lookup], Any]) -> dict[Any, list[Lookup]]:
    groups = defaultdict(list)
    for lookup in lookups:
        groups[key(lookup)].append(lookup)
    return groups
