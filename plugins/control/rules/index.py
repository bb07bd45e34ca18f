"""Rules by the labels of their names and by namespace, so that a query meets few of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from ...shared.lookups import Lookup
from .scope import Scope


class Rule(Protocol):
    @property
    def anchor(self) -> str:
        """Whole labels that stand in a row in every name that it acts on. There may be none."""

    @property
    def scope(self) -> Scope: ...


T = TypeVar("T", bound=Rule)
Bucket = dict[str | None, dict[T, None]]
"""The rules of one anchor, by namespace. None has those for every client."""
_MOST_LABELS = 8
_ANY_NAMESPACE = ""
"""Where a bucket has the rules that choose among the pods of all namespaces."""


class RuleIndex(Generic[T]):
    """Adding or removing a rule costs the same, however many there are."""

    def __init__(self) -> None:
        self.buckets: dict[str, Bucket[T]] = {}
        self._beginnings = Counter[str]()
        """Of each anchor: its first label, its first two, and so on."""

    def add(self, rule: T) -> None:
        if rule.anchor not in self.buckets:
            self.buckets[rule.anchor] = {}
            self._beginnings.update(_beginnings(rule.anchor))
        self.buckets[rule.anchor].setdefault(_key(rule.scope), {})[rule] = None

    def remove(self, rule: T) -> None:
        bucket, key = self.buckets[rule.anchor], _key(rule.scope)
        del bucket[key][rule]
        if not bucket[key]:
            del bucket[key]
        if not bucket:
            del self.buckets[rule.anchor]
            for beginning in _beginnings(rule.anchor):
                self._beginnings[beginning] -= 1
                if not self._beginnings[beginning]:
                    del self._beginnings[beginning]

    def near(self, name: str) -> list[Bucket[T]]:
        """The buckets whose rules may act on this name, under any search path."""
        buckets, beginnings = self.buckets, self._beginnings
        found = {"": buckets[""]} if "" in buckets else {}
        labels = name.split(".")
        if not beginnings.keys().isdisjoint(labels):
            for at, run in enumerate(labels):
                while run in beginnings:
                    if run in buckets:
                        found[run] = buckets[run]
                    at += 1
                    run = f"{run}.{labels[at]}"
        return list(found.values())


def anchor_in(labels: str) -> str:
    """The index keeps each beginning of an anchor, so a long one would cost its square."""
    return ".".join(labels.split(".", _MOST_LABELS)[:_MOST_LABELS])


def is_for_namespaces(bucket: Bucket[T]) -> bool:
    """Whether each of its rules is for one namespace."""
    return None not in bucket and _ANY_NAMESPACE not in bucket


def depend_on_pod(buckets: Iterable[Bucket[T]]) -> bool:
    return any(len(bucket) > (None in bucket) for bucket in buckets)


def rules_for(lookup: Lookup, buckets: Iterable[Bucket[T]]) -> Iterator[T]:
    """The client's own and the cluster's. Only a rule for some pods makes it matter who asks."""
    for bucket in buckets:
        yield from bucket.get(None, ())
        if len(bucket) > (None in bucket) and (pod := lookup.pod):
            for key in (pod.namespace, _ANY_NAMESPACE):
                yield from (rule for rule in bucket.get(key, ()) if rule.scope.covers(pod))


def _key(scope: Scope) -> str | None:
    return scope.namespace or (_ANY_NAMESPACE if scope.selector else None)


def _beginnings(anchor: str) -> list[str]:
    labels = anchor.split(".") if anchor else []
    return [".".join(labels[: count + 1]) for count in range(len(labels))]
