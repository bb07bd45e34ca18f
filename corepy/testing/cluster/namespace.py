"""The `dns` fixture's methods for the pods of one namespace, and assertions on their look-ups."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self, TypeVar

from ...control import objects
from ...control.change import Change
from ...control.client import ControlClient, LoggedQuery, fault_fields, fault_spec
from ...control.cluster import ClusterConnection, as_control_error
from ...control.endpoint import ControlError
from ...control.gate import Evidence, Finding, judge
from ...control.labels import MADE_BY
from ...control.record import read_override
from ...kube import ApiError, Source
from ...server.diagnosis.tracing import QueryTrace
from ..reply import Reply
from .changes import WAIT_SECONDS, ObjectChange

T = TypeVar("T")

_NAMESPACES = "/api/v1/namespaces"
_MAX_SHOWN = 30
_SAME_CLOCK_SECONDS = 0.5


@contextmanager
def connect(
    kubeconfig: str | Path | None = None, context: str | None = None
) -> Iterator[ClusterConnection]:
    """Raises ControlError unless the cluster has corepy's kinds of object."""
    source = Source(kubeconfig=Path(kubeconfig) if kubeconfig else None, context=context)
    with as_control_error():
        cluster = ClusterConnection(source)
    with cluster:
        with as_control_error():
            if not objects.are_defined(cluster):
                cause = f"the cluster of the context {cluster.api.context} does not run corepy"
                raise ControlError(f"{cause}; run corepy up")
        yield cluster


@contextmanager
def new_namespace(cluster: ClusterConnection) -> Iterator[str]:
    """Its name. It is deleted at the end, with all that is in it."""
    metadata = {"generateName": "corepy-test-", "labels": {MADE_BY: "fixture"}}
    try:
        made = cluster.run(cluster.api.request("POST", _NAMESPACES, body={"metadata": metadata}))
    except ApiError as error:
        fix = "; to use one that exists, override the fixture cluster_namespace"
        raise ControlError(f"cannot make a namespace: {error}{fix}", error.status) from None
    name = made["metadata"]["name"]
    try:
        yield name
    finally:
        with as_control_error():
            cluster.run(cluster.api.request("DELETE", f"{_NAMESPACES}/{name}"))


class NamespaceDns:
    """Changes need only rights within the namespace. Reading needs a port-forward to the servers.

    It sees the look-ups since it was made or, with `whole_life`, since the namespace was.
    """

    def __init__(
        self, cluster: ClusterConnection, namespace: str, whole_life: bool = False
    ) -> None:
        self.namespace, self.context = namespace, cluster.api.context
        self._cluster, self._changes = cluster, list[ObjectChange]()
        self._began = None if whole_life else time.time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end(self._changes)

    # Changes

    def add_record(self, record: str, *more: str) -> Change:
        """Override or add a name, with zone-file lines such as "api.pay.example CNAME stub"."""
        try:
            lines = [read_override(line).line for line in (record, *more)]
        except ValueError as error:
            raise ControlError(str(error), HTTPStatus.BAD_REQUEST) from None
        return self._add("DNSRecord", {"records": lines}, must_hit=False)

    def fault(self, name: str = "*", *, must_hit: bool = True, **fields: Any) -> Change:
        """The keywords are the fields of FaultSpec, such as rcode, delay and except_."""
        return self.add_fault(fault_fields(name, fields), must_hit=must_hit)

    def add_fault(self, fields: Mapping[str, Any], *, must_hit: bool = True) -> Change:
        return self._add("DNSFault", fault_spec(fields).object_spec(), must_hit)

    def _add(self, kind: str, spec: dict[str, Any], must_hit: bool) -> Change:
        with as_control_error():
            self._changes.append(ObjectChange(self._cluster, self.namespace, kind, spec, must_hit))
        return self._changes[-1]

    def remove_records(self, records: Iterable[Mapping[str, Any]]) -> None:
        """End this test's changes that these listed items come from."""
        keys = {item.get("object") for item in records}
        self._end([x for x in self._changes if f"{x.ref.namespace}/{x.ref.name}" in keys])

    remove_faults = remove_records

    def clear_records(self) -> None:
        self._end([change for change in self._changes if change.ref.kind == "DNSRecord"])

    def clear_faults(self) -> None:
        self._end([change for change in self._changes if change.ref.kind == "DNSFault"])

    def clear_queries(self) -> None:
        """Look only at what comes from now on. The servers keep their evidence."""
        self._began = time.time()

    def reset(self) -> None:
        self._end(self._changes)
        self.clear_queries()

    def _end(self, changes: list[ObjectChange]) -> None:
        with as_control_error(), ExitStack() as ends:
            for change in changes:
                ends.callback(change.remove)

    # Reading

    def records(self) -> list[dict[str, Any]]:
        """Those that act on the namespace, on each server, whoever made them."""
        return self._own(self._read(ControlClient.records))

    def faults(self) -> list[dict[str, Any]]:
        return self._own(self._read(ControlClient.faults))

    def _own(self, rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [rule for rule in rules if rule.get("namespace") in (None, self.namespace)]

    def queries(
        self, name: str | None = None, type: str | int | None = None, **filters: Any
    ) -> list[LoggedQuery]:
        """What the journals still hold. Unlike an assertion, it does not notice what they lost."""

        def read(client: ControlClient) -> list[LoggedQuery]:
            given = {"since": self._since(client), **filters}
            return client.queries(name, type, namespace=self.namespace, **given)

        return self._read(read)

    def trace(self, name: str, type: str = "A", **fields: str | int | None) -> QueryTrace:
        return self._read(
            lambda client: client.trace(name, type, namespace=self.namespace, **fields)
        )

    def ask(self, name: str, type: str = "A") -> Reply:
        """What a pod would get for this whole name. It counts as no look-up, and as no hit."""
        trace = self.trace(name, type)
        if trace.result == "DROPPED":
            raise TimeoutError(f"the query for {name} {type} was dropped")
        rcode = "NOERROR" if trace.result == "NODATA" else trace.result
        values = [line.split(None, 4)[-1] for line in trace.answers]
        return Reply(rcode, frozenset(), trace.answers, [], [], values, None, b"")

    def evidence(self) -> Evidence:
        return self._read(lambda it: judge(it, self.namespace, self._since(it), self._cluster))

    def _since(self, client: ControlClient) -> float | None:
        """By the servers' clock, which may differ, as in a virtual machine."""
        if self._began is None:
            return None
        before = time.time()
        found = client.summaries(self.namespace).values()
        ahead = [x.now - before for x in found if not isinstance(x, ControlError)]
        least, most = min(ahead, default=0) - (time.time() - before), min(ahead, default=0)
        differs = least > _SAME_CLOCK_SECONDS or most < -_SAME_CLOCK_SECONDS
        return self._began + least * differs

    def _read(self, read: Callable[[ControlClient], T]) -> T:
        """From the replicas that run now. While one restarts, it tries again."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                with as_control_error():
                    return read(self._cluster.control(self._cluster.pods(check=False), check=False))
            except ControlError as error:
                if error.status or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)

    # Assertions

    def assert_looked_up(self, name: str) -> list[Finding]:
        """The name is as a program writes it, or a pattern as in a fault."""
        __tracebackhide__ = True
        evidence = self.evidence()
        if not (found := evidence.of(name)):
            self._fail(evidence, f"no pod of {self.namespace} looked up {name}")
        return found

    def assert_not_looked_up(self, name: str) -> None:
        __tracebackhide__ = True
        evidence = self.evidence()
        if found := evidence.of(name):
            self._fail(evidence, "\n".join(map(str, found)))
        if evidence.gaps:
            self._fail(evidence, f"there is no proof that {name} was not looked up")

    def assert_nothing_outside(self, allow: Sequence[str] = ()) -> None:
        __tracebackhide__ = True
        self._assert_passes("outside", allow)

    def assert_nothing_failed(self, allow: Sequence[str] = ()) -> None:
        __tracebackhide__ = True
        self._assert_passes("failed", allow)

    def _assert_passes(self, fail_on: str, allow: Sequence[str]) -> None:
        __tracebackhide__ = True
        evidence = self.evidence()
        if not (verdict := evidence.verdict([fail_on], allow)).passed:
            raise AssertionError(f"{verdict}\n{self._seen(evidence)}")

    def _fail(self, evidence: Evidence, claim: str) -> None:
        __tracebackhide__ = True
        gaps = [f"no proof ({gap.code}): {gap.message}" for gap in evidence.gaps]
        raise AssertionError("\n".join([claim, *gaps, self._seen(evidence)]))

    def _seen(self, evidence: Evidence) -> str:
        lines = [f"  {finding}" for finding in evidence.lookups[:_MAX_SHOWN]] or ["  none"]
        left_out = len(evidence.lookups) - _MAX_SHOWN
        more = [f"  and {left_out} more"] if left_out > 0 else []
        return "\n".join([f"The look-ups seen in {self.namespace}:", *lines, *more])
