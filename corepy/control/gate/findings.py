"""From the summaries of all replicas to look-ups: which failed, and which left the cluster.

A resolver that gets no answer asks for the next name of its search path, so a look-up has failed
where a query without an answer has no successor. Each replica sees only some of the steps.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ..summary import Cause, Row, Workload

_SKEW_SECONDS = 1
"""How far the clocks of two replicas may differ."""
_WALK_SECONDS = 30
"""The longest that a walk takes, with the time-outs of its retries."""
_DENIED = ("NXDOMAIN", "NODATA")
_ON_THE_SIDE = ("AAAA", "HTTPS", "SVCB")
"""Clients that ask for these beside A are content with an IPv4 address."""
_NO_HOSTS = (".in-addr.arpa.", ".ip6.arpa.", ".svc.", ".pod.")
_CLASSIC = (".com.", ".net.", ".org.", ".io.")
_RULE_ID = re.compile(r"^the (fault|record) \d+")
_VAGUE = ("no-such-namespace", "malformed-name")


class Finding(msgspec.Struct):
    """One workload's look-ups of one name that ended alike."""

    namespace: str | None
    workload: str
    name: str
    """As the program wrote it, without a last dot."""
    asked: str
    """The name of the query that decided it."""
    searched: bool
    """Its resolver tried the search path."""
    type: str
    result: str
    """NOERROR, another rcode, NODATA, DROPPED, TRUNCATED, or CAPTURED by a search domain."""
    failed: bool
    host: str | None
    """The outside host that it led to."""
    blocked: bool
    """A fault kept it from that host."""
    plugin: str
    causes: list[Cause]
    """As the server saw them then, the most telling first."""
    count: int
    """Of the deciding query, with any retries."""
    first: float
    last: float
    spellings: list[str]
    """All that the program may have written, and the name that was asked, with their last dots."""

    @property
    def cause(self) -> Cause | None:
        return self.causes[0] if self.causes else None

    def __str__(self) -> str:
        who = f"{self.workload} in {self.namespace}" if self.namespace else self.workload
        times = "once" if self.count == 1 else f"{self.count} times"
        text = f"{who} looked up {self.name} {times}"
        if self.host and self.host != self.name:
            text += f", which leads to {self.host}"
        if self.failed:
            text += ": blocked" if self.blocked else f": {self.result}"
            text += f" ({self.cause.message})" if self.cause else ""
        return text


@dataclass
class _End:
    """A row at which look-ups ended."""

    row: Row
    written: str
    spellings: list[str]
    searched: bool
    result: str
    """Empty if it decides nothing, and is here only for its host."""
    host: str | None
    causes: list[Cause]


def find(
    workloads: Iterable[Workload],
    later: Iterable[Workload],
    domain: str | None,
    since: float,
    whole_since: float,
) -> tuple[list[Finding], list[Finding]]:
    """The look-ups by name, and the leaks by host.

    `later` is a second reading, which has the next steps of the walks that were under way. Before
    `whole_since`, a missing step proves nothing.
    """
    steps = _by_client(later)
    ends: dict[tuple[str | None, str], list[_End]] = defaultdict(list)
    for client, rows in _by_client(workloads).items():
        walks = _Walks(rows + steps.get(client, []), *client[2:], domain, whole_since)
        ends[client[:2]] += filter(None, (walks.end(row) for row in rows if row.last >= since))
    lookups, leaks = [], []
    for who, found in ends.items():
        by_name, by_host = defaultdict(list), defaultdict(list)
        for end in found:
            failed = end.result != "NOERROR"
            family = "A" if end.row.type in _ON_THE_SIDE else end.row.type
            if end.result:
                by_name[end.written, family, failed, None if failed else end.host].append(end)
            if end.host:
                by_host[end.host, end.written].append(end)
        lookups += [_finding(*who, same) for same in by_name.values()]
        leaks += [_finding(*who, same) for same in by_host.values()]
    return sorted(lookups, key=_order), sorted(leaks, key=_order)


def _order(finding: Finding) -> tuple[str, ...]:
    return finding.namespace or "", finding.workload, finding.name, finding.type


def _by_client(
    workloads: Iterable[Workload],
) -> dict[tuple[str | None, str, tuple[str, ...], int], list[Row]]:
    rows = defaultdict[tuple[str | None, str, tuple[str, ...], int], list[Row]](list)
    for each in workloads:
        rows[each.namespace, each.name, tuple(each.search), each.ndots] += each.rows
    return rows


def _finding(namespace: str | None, workload: str, ends: list[_End]) -> Finding:
    ends.sort(key=_rank, reverse=True)
    best, counts = ends[0], Counter[tuple[str, str]]()
    for end in ends:
        counts[end.row.name, end.row.type] += end.row.count
    leaks = [end for end in ends if end.host]
    return Finding(
        namespace=namespace,
        workload=workload,
        name=best.written[:-1] or ".",
        asked=best.row.name,
        searched=any(end.searched for end in ends),
        type=min(end.row.type for end in ends),
        result=best.result or best.row.result,
        failed=best.result != "NOERROR",
        host=leaks[0].host if leaks else None,
        blocked=bool(leaks) and all(_is_faulted(end.row) for end in leaks),
        plugin=best.row.plugin,
        causes=_distinct(cause for end in ends for cause in end.causes),
        count=max(counts.values()),
        first=min(end.row.first for end in ends),
        last=max(end.row.last for end in ends),
        spellings=list(dict.fromkeys(name for end in ends for name in end.spellings)),
    )


def _distinct(causes: Iterable[Cause]) -> list[Cause]:
    """A rule that came over HTTP has another id on each server."""
    found: dict[tuple[str, str], Cause] = {}
    for cause in causes:
        found.setdefault((cause.code, _RULE_ID.sub("", cause.message)), cause)
    return list(found.values())


def _rank(end: _End) -> tuple[object, ...]:
    """The most telling is the largest."""
    broke = end.row.result not in _DENIED
    return end.result == "NOERROR", bool(end.row.cause), broke, end.row.type == "A", -end.row.first


def _is_faulted(row: Row) -> bool:
    return row.cause is not None and row.cause.code == "fault"


class _Walks:
    """The queries of one workload, all with one search path."""

    def __init__(
        self,
        rows: list[Row],
        search: Sequence[str],
        ndots: int,
        domain: str | None,
        whole_since: float,
    ) -> None:
        self._search, self._ndots, self._whole_since = search, ndots, whole_since
        self._domain = (f".{domain}",) if domain else ()
        self._no_hosts = (*_NO_HOSTS, *self._domain)
        self._rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in rows:
            self._rows[row.name, row.type].append(row)

    def end(self, row: Row) -> _End | None:
        """None for a step on the way to another name."""
        readings = self._readings(row)
        written, result = readings[0], row.result
        if result != "NOERROR":
            goes_on = any(self._goes_on(row, each) for each in readings)
            later = self._later(row, written)
            if result == "NXDOMAIN" and later and not (goes_on or any(self._at(later, row.type))):
                written = row.name  # A walk would have gone on, so the program wrote all of it.
            if self._denies_only_aaaa(row):
                message = f"{row.name[:-1]} has an A record, but the {row.plugin} plugin answered "
                message += "NXDOMAIN for AAAA, so musl (as in Alpine) does not resolve it"
                cause = Cause("aaaa-fails", message, row.plugin)
                return _End(row, readings[0], [*readings, row.name], True, result, None, [cause])
            if goes_on or self._is_on_the_side(row, written):
                result = ""
        elif row.left_as == row.name and self._is_captured(row, written):
            result = "CAPTURED"
        host = self._host(row, written, result)
        if not (result or host):
            return None
        causes = [row.cause] if row.cause else []
        if result == "CAPTURED":
            domain = row.name.removeprefix(written)[:-1]
            message = f"the upstream answered {row.name[:-1]}, under the search domain {domain}"
            causes = [Cause("captured-by-search-domain", message, row.plugin)]
        elif result == "NXDOMAIN" and not host:
            # A name that the cluster lacks would have ended the same way without a fault.
            causes = self._denials(row, written) + causes
        elif result not in ("", "NOERROR"):
            causes += self._denials(row, written)
        spellings = [written, *readings, row.name]
        searched = any(self._at((written + domain for domain in self._search), row.type))
        host = host and host[:-1]
        return _End(row, written, spellings, searched, result, host, causes)

    def _walk(self, written: str) -> list[str]:
        """The names that a resolver asks for, in their order."""
        searched = [written + domain for domain in self._search]
        return [written, *searched] if written.count(".") > self._ndots else [*searched, written]

    def _later(self, row: Row, written: str) -> list[str]:
        walk = self._walk(written)
        return walk[walk.index(row.name) + 1 :]

    def _at(self, names: Iterable[str], type: str) -> Iterator[Row]:
        return (row for name in names for row in self._rows.get((name, type), ()))

    def _readings(self, row: Row) -> list[str]:
        """What the program may have written, the likeliest first."""
        reached, begun = [], []
        for written in row.written:
            walk = self._walk(written)
            earlier = self._at(walk[: walk.index(row.name)], row.type)
            if any(step.result != "NOERROR" for step in earlier):
                reached.append(written)
            elif walk[0] == row.name or row.last <= self._whole_since:
                begun.append(written)
        return reached[::-1] + begun or [row.name]

    def _goes_on(self, row: Row, written: str) -> bool:
        """Whether the look-up has a later query, which then decides it."""
        later = self._later(row, written)
        if row.result == "TRUNCATED":
            steps = [x for x in self._at([row.name], row.type) if x.result != "TRUNCATED"]
        elif row.cause or row.result not in _DENIED:
            # The later steps fail too, but this one says why.
            steps = [x for x in self._at(later, row.type) if x.result == "NOERROR"]
        elif later and row.last <= self._whole_since:
            return True
        else:
            steps = list(self._at(later[:1], row.type))
        return any(step.last >= row.last - _SKEW_SECONDS for step in steps)

    def _is_on_the_side(self, row: Row, written: str) -> bool:
        if row.result not in _DENIED:
            return False
        if row.type == "A":
            return row.result == "NODATA" and any(
                other.result == "NOERROR" for other in self._at([row.name], "AAAA")
            )
        return self._has_a_query(row, written)

    def _denies_only_aaaa(self, row: Row) -> bool:
        if (row.type, row.result) != ("AAAA", "NXDOMAIN") or row.cause:
            return False
        return {other.result for other in self._at([row.name], "A")} == {"NOERROR"}

    def _has_a_query(self, row: Row, written: str) -> bool:
        """Whether a query for A went with this one, and so speaks for the look-up."""
        return row.type in _ON_THE_SIDE and any(self._at(self._walk(written), "A"))

    def _is_captured(self, row: Row, written: str) -> bool:
        """`db.prod` may well mean db.prod.corp.example, although prod is a top-level domain."""
        if written == row.name:
            return False
        is_full = written.count(".") > 2 or written.endswith(_CLASSIC)
        return (written in row.public and is_full) or written.endswith(self._no_hosts)

    def _host(self, row: Row, written: str, result: str) -> str | None:
        left = row.left_as
        if result == "CAPTURED":
            left = written
        if left is None or f".{left}".endswith(self._no_hosts):
            return None
        if left != row.name and left not in self._walk(written):
            return left  # the target of an alias or a rewrite
        if result in ("NOERROR", "CAPTURED"):
            return left
        if left != written or written.count(".") < 2 or self._is_on_the_side(row, written):
            return None
        answers = (x for x in self._at(self._walk(written), row.type) if x.result == "NOERROR")
        if not result and any(x.last >= row.last - _SKEW_SECONDS for x in answers):
            return None  # It was tried bare first, or over UDP, and then found.
        others = self._at([row.name], row.type)
        if _is_faulted(row) and any(x.result == "NOERROR" and not x.left_as for x in others):
            return None  # Without the fault, it is answered inside.
        # A walk for a name in the cluster ends outside too, if that name does not resolve.
        is_host = written in row.public or row.result != "NXDOMAIN"
        return left if is_host and not self._names_a_service(row, written) else None

    def _names_a_service(self, row: Row, written: str) -> bool:
        """Whether some step has met a Service, or the namespace that the program wrote."""
        for at, name in enumerate(written + domain for domain in self._search):
            for step in self._at([name], row.type):
                code = None if step.denial is None else step.denial.partition(":")[0]
                if code not in (None, *_VAGUE) and (at or code != "no-such-service"):
                    return True
        return False

    def _denials(self, row: Row, written: str) -> list[Cause]:
        """The cluster's reasons, from the step that came closest to a record."""
        if self._has_a_query(row, written):
            return []
        if written == row.name and (cause := Cause.of_denial(row.denial)):
            return [cause]
        found: dict[int, list[Cause]] = defaultdict(list)
        names = [written] if written.endswith(self._domain) else []
        for at, name in enumerate(names or [written + domain for domain in self._search]):
            for step in self._at([name], row.type):
                if step.last < row.first - _WALK_SECONDS or step.first > row.last + _SKEW_SECONDS:
                    continue
                if step.denial == "" and row.cause:
                    return []
                if cause := Cause.of_denial(step.denial):
                    is_far = cause.code == "no-such-service" and not names
                    closeness = 1 + at if is_far else len(self._search) + 2
                    found[0 if cause.code in _VAGUE else closeness].append(cause)
        best = max(found, default=0)
        # `example.com` is no Service example in a namespace com, and no pod of a Service com.
        return found[best] if best > (written.count(".") > 1) else []
