"""Following the servers: the page's data, what is in force, and what cannot be reached."""

import threading
from collections import deque
from time import monotonic

from corepy.control.client import ControlClient, LoggedQuery
from corepy.control.endpoint import ControlError
from corepy.control.gate import Evidence, judge

from ..cluster.control import Servers
from ..report.causes import Cluster, Inputs, add_causes
from ..report.command import describe, lookups_in
from ..report.findings import Section
from ..report.page.data import page_data
from ..steer.rules import Rule
from .controls import Controls
from .server import FAILURES

MAX_QUERIES = 10_000
"""Of each server."""
LIVE_BYTES = 1_500_000
_REREAD_SECONDS = 30
"""A journal may name a query's pod later, so now and then it is read from its start."""
_EXPLAIN_SECONDS = 15
_NEWS_SECONDS = 60
"""For so long, a replica that has left is an alert. Then it is a note."""


class Watch:
    """It asks the servers only when a page asks it."""

    def __init__(self, servers: Servers, inputs: Inputs) -> None:
        self._servers, self._inputs, self._lock = servers, inputs, threading.Lock()
        self._data: Section | None = None
        self._rules: list[Section] = []
        self._journals: dict[str, deque[LoggedQuery]] = {}
        self._read_at = self._explained_at = self._first_seen = 0.0
        self._causes: dict[tuple[object, ...], list[Section]] = {}
        self._notes: list[str] = []
        self._example = ""

    def check(self) -> None:
        """Raises ControlError if no server answers."""
        found = self._servers.client.summaries(self._servers.namespace).values()
        if all(isinstance(x, ControlError) for x in found):
            raise next(x for x in found if isinstance(x, ControlError))

    def state(self, controls: Controls) -> Section:
        """If no server is reached, it has the data of the last time."""
        cluster = self._servers.cluster
        with self._lock:
            try:
                reached, lost = self._refresh(controls)
            except FAILURES as error:
                reached, lost = 0, [f"Lost the {'cluster' if cluster else 'server'}: {error}"]
            return {
                "source": controls.source,
                "reached": reached,
                "lost": lost,
                "rules": self._rules,
                "example": self._example,
                "data": self._data,
            }

    def _refresh(self, controls: Controls) -> tuple[int, list[str]]:
        servers = self._servers
        servers.find_again()
        evidence = judge(
            servers.client, servers.namespace, None, servers.cluster, wait_for_pods=False
        )
        # It changes when a server restarts, or its journal is emptied.
        first_seen = min((x.first for x in evidence.lookups), default=0)
        if first_seen != self._first_seen or monotonic() > self._read_at + _REREAD_SECONDS:
            self._journals, self._read_at, self._first_seen = {}, monotonic(), first_seen
        rules, reached = list[Rule](), list[ControlClient]()
        lost = [x.message for x in evidence.gaps if _is_news(x.code, x.until, evidence)]
        for name, client in servers.client.apart().items():
            try:
                rules += [*client.faults(), *client.records()]
                self._follow(name, client, evidence.since)
                reached.append(client)
            except ControlError as error:
                lost += [] if any(name in x for x in lost) else [str(error)]
        queries = sorted(
            (x for each in self._journals.values() for x in each), key=lambda x: x.time
        )
        lookups = lookups_in(queries, evidence, servers.inherited)
        report = describe(evidence, lookups, servers.namespace)
        report["unchecked"] = self._add_causes(report["workloads"], evidence)
        self._data, self._rules = page_data(report, lookups, LIVE_BYTES), controls.describe(rules)
        if reached and not self._example:
            self._example = controls.example(reached[0])
        return len(reached), [f"Lost a replica: {message}" for message in lost]

    def _follow(self, name: str, client: ControlClient, since: float) -> None:
        held = self._journals.setdefault(name, deque(maxlen=MAX_QUERIES))
        after = {name: max((query.id for query in held), default=0)}
        held += client.queries(namespace=self._servers.namespace, since=since, after=after)

    def _add_causes(self, workloads: list[Section], evidence: Evidence) -> list[str]:
        """Explaining reads the cluster, so causes are kept for a while if no failure is new."""
        servers = self._servers
        failures = {
            (x["namespace"], x["workload"], each["name"], each["type"], str(each["causes"])): each
            for x in workloads
            for each in x["failed"]
        }
        is_old = monotonic() > self._explained_at + _EXPLAIN_SECONDS
        if is_old or failures.keys() - self._causes.keys():
            cluster = Cluster(servers.cluster, servers.source) if servers.cluster else None
            inputs = self._inputs if evidence.cluster_domain else None
            self._notes = add_causes(workloads, inputs, cluster)
            self._causes = {key: failure["causes"] for key, failure in failures.items()}
            self._explained_at = monotonic()
        for key, failure in failures.items():
            failure["causes"] = self._causes[key]
        return self._notes


def _is_news(code: str, until: float | None, evidence: Evidence) -> bool:
    is_recent = until is None or until > evidence.until - _NEWS_SECONDS
    return code == "replica-unreachable" or (code == "replica-left" and is_recent)
