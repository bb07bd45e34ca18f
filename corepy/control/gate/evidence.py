"""Reading the evidence from every server, and judging it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING

from ..client import ControlClient
from ..endpoint import ControlError
from ..fields import read_moment
from ..pattern import NamePattern, read_pattern
from ..summary import Gap, Summary, Workload
from .findings import Finding, find
from .replicas import Replicas, clock

if TYPE_CHECKING:
    from ..cluster import ClusterConnection

FAIL_ON = ("outside", "failed")
POD_WAIT_SECONDS = 15
"""How long after a query from an unknown address its pod may still be reported."""
_POLL_SECONDS = 0.3
_UNDER_WAY_SECONDS = 1
"""A walk whose last query is younger than this may not be over."""
_OF_OTHERS = ("unseen-pod", "no-namespace", "no-service")
"""With these gaps, the walks that were seen are still whole."""


@dataclass(frozen=True)
class Verdict:
    since: float
    until: float
    fail_on: tuple[str, ...]
    leaks: list[Finding]
    failures: list[Finding]
    gaps: list[Gap]

    @property
    def passed(self) -> bool:
        return not (self.leaks or self.failures or self.gaps)

    def problems(self) -> Iterator[tuple[str, str]]:
        """A title and a sentence for each reason to fail."""
        yield from (("outside", str(finding)) for finding in self.leaks)
        yield from (("failed", str(finding)) for finding in self.failures)
        yield from ((f"no proof ({gap.code})", gap.message) for gap in self.gaps)

    def conclusion(self) -> str:
        period = f"from {clock(self.since)} to {clock(self.until)}"
        if self.passed:
            claims = {"outside": "led outside", "failed": "failed"}
            said = " or ".join(claims[word] for word in self.fail_on)
            return f"The gate passes: {period}, no look-up {said} that is not allowed."
        text = f"The gate fails for the period {period}."
        ends = [gap.until for gap in self.gaps if gap.until]
        if ends and len(ends) == len(self.gaps):
            text += f" It has proof only since {clock(max(ends) + 1)}."
        return text

    def __str__(self) -> str:
        return "\n".join([*map(": ".join, self.problems()), self.conclusion()])


@dataclass(frozen=True)
class Evidence:
    since: float
    until: float
    cluster_domain: str | None
    lookups: list[Finding]
    """By workload and written name."""
    outside: list[Finding]
    """By workload, written name and outside host."""
    gaps: list[Gap]
    """Why look-ups may be missing. With none, what is not listed did not happen."""

    def leaks(self, allow: Iterable[str] = ()) -> list[Finding]:
        allowed = _patterns(allow)
        return [x for x in self.outside if not any(p.matches(f"{x.host}.") for p in allowed)]

    def failures(self, allow: Iterable[str] = ()) -> list[Finding]:
        allowed = _patterns(allow)
        failed = (x for x in self.lookups if x.failed)
        return [x for x in failed if not any(_covers(pattern, x) for pattern in allowed)]

    def of(self, name: str) -> list[Finding]:
        """The look-ups of a name, as written or as asked. It is a pattern as in a fault."""
        [pattern] = _patterns([name])
        return [finding for finding in self.lookups if _covers(pattern, finding)]

    def verdict(self, fail_on: Iterable[str] = FAIL_ON, allow: Sequence[str] = ()) -> Verdict:
        """`allow` has the patterns of the hosts that may be looked up, and may fail."""
        fail_on = tuple(dict.fromkeys([fail_on] if isinstance(fail_on, str) else fail_on))
        if not fail_on or set(fail_on) - set(FAIL_ON):
            raise ValueError(f"fail_on takes {' and '.join(FAIL_ON)}, and got {fail_on}")
        leaks = self.leaks(allow) if "outside" in fail_on else []
        failures = self.failures(allow) if "failed" in fail_on else []
        return Verdict(self.since, self.until, fail_on, leaks, failures, self.gaps)


def _patterns(texts: Iterable[str]) -> list[NamePattern]:
    return [NamePattern(read_pattern(x)) for x in ([texts] if isinstance(texts, str) else texts)]


def _covers(pattern: NamePattern, finding: Finding) -> bool:
    return pattern.covers([*finding.spellings, finding.asked], finding.namespace)


def judge(
    client: ControlClient,
    namespace: str | None = None,
    since: float | str | datetime | None = None,
    cluster: "ClusterConnection | None" = None,
    *,
    wait_for_pods: bool = True,
) -> Evidence:
    """Gather what the pods of a namespace, or else all clients, have looked up.

    With a `cluster`, `client` must be its `control` for the `pods` that run now, both without
    their `check`. Raises ControlError
    if no server answers, ApiError, and ValueError for a bad `since`.
    """
    if since is not None:
        since = since.timestamp() if isinstance(since, datetime) else read_moment(since)
    summaries, gaps = _read(client, namespace)
    deadline = time.monotonic() + POD_WAIT_SECONDS * wait_for_pods
    while time.monotonic() < deadline and any(map(_may_learn_more, summaries.values())):
        time.sleep(_POLL_SECONDS)
        summaries, gaps = _read(client, namespace)
    later, until = summaries, min(summary.now for summary in summaries.values())
    rows = [row for workload in _workloads(summaries) for row in workload.rows]
    if any(row.result != "NOERROR" and row.last > until - _UNDER_WAY_SECONDS for row in rows):
        time.sleep(_POLL_SECONDS)
        later, more = _read(client, namespace)
        gaps += more
    own_dns = set[str]()
    if cluster:
        replicas = Replicas(cluster, summaries | later, namespace)
        since, own_dns = replicas.beginning() if since is None else since, replicas.addresses
        gaps += replicas.gaps(since)
    else:
        if since is None:  # A server that started before the first query has missed none.
            started = max(summary.started for summary in summaries.values())
            since = min([started, *(row.first for row in rows)])
            since = min([since, *(x.until for s in summaries.values() for x in s.gaps if x.until)])
        gaps += [
            Gap("replica-restarted", f"{name} started only at {clock(x.started)}", x.started)
            for name, x in (summaries | later).items()
            if x.started > since
        ]
    if since > until:
        gaps.append(Gap("no-period", f"the period begins after the server's time, {clock(until)}"))
    said = next((gap.code for gap in gaps if gap.code == "no-namespace"), None)
    gaps += [
        gap
        for summary in (*summaries.values(), *later.values())
        for gap in summary.gaps
        if (gap.until is None or gap.until >= since) and gap.code != said
        if not (gap.nameservers and own_dns.issuperset(gap.nameservers))
    ]
    gaps = list({(gap.code, gap.message): gap for gap in gaps}.values())
    whole_since = max((x.until or inf for x in gaps if x.code not in _OF_OTHERS), default=0)
    domain = next(iter(summaries.values())).cluster_domain
    found = find(_workloads(summaries), _workloads(later), domain, since, whole_since)
    return Evidence(since, until, domain, *found, gaps)


def _read(client: ControlClient, namespace: str | None) -> tuple[dict[str, Summary], list[Gap]]:
    summaries, gaps = {}, []
    for server, found in client.summaries(namespace).items():
        if isinstance(found, ControlError):
            gaps.append(Gap("replica-unreachable", str(found)))
            error = found
        else:
            summaries[server] = found
    if not summaries:
        raise error
    return summaries, gaps


def _may_learn_more(summary: Summary) -> bool:
    times = (gap.until or 0 for gap in summary.gaps if gap.code == "unknown-client")
    return max(times, default=0) > summary.now - POD_WAIT_SECONDS


def _workloads(summaries: dict[str, Summary]) -> list[Workload]:
    return [workload for summary in summaries.values() for workload in summary.workloads]
