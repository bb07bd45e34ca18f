"""What the page shows beyond a report: the map's nodes and lines, and single look-ups."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ..findings import Section, workload_of
from ..lookups import Lookup

SAVED_BYTES = 300_000
"""For the single look-ups of a saved page."""

Who = tuple[str, str]


class Node(NamedTuple):
    kind: str
    """workload, service, name (one in the cluster that is no known Service), or host."""
    namespace: str
    name: str

    @property
    def id(self) -> str:
        return ":".join(self)


def page_data(report: Section, lookups: list[Lookup], most_bytes: int = SAVED_BYTES) -> Section:
    graph = _Graph(report)
    listed = [graph.place(lookup) for lookup in lookups]
    sections = report["workloads"]
    failures = [
        {"workload": x["workload"], "namespace": x["namespace"] or ""} | failure
        for x in sections
        for failure in x["failed"]
    ]
    return {word: value for word, value in report.items() if word != "workloads"} | {
        "failures": sorted(failures, key=lambda x: (x["first"], x["name"])),
        "nodes": [{"id": node.id, **node._asdict()} for node in sorted(graph.nodes)],
        "lines": list(graph.lines.values()),
        "recent": sorted(_most_telling(listed, most_bytes), key=lambda x: -x["time"]),
    }


class _Graph:
    def __init__(self, report: Section) -> None:
        self.nodes = set[Node]()
        self.lines: dict[tuple[Node, Node], Section] = {}
        self._by_name: dict[tuple[Who, str], Section] = {}
        self._services = f".svc.{report['cluster_domain']}".removesuffix(".")
        sections = {(x["namespace"] or "", x["workload"]): x for x in report["workloads"]}
        for who, section in sections.items():
            for x in section["outside"]:
                line = self._add(who, Node("host", "", x["name"]), x["lookups"], *x["written"])
                line["bent"] |= x["blocked"]
        for who, section in sections.items():
            for x in section["inside"]:
                node = self._service(x["target"]) or self._other(who[0], x["name"])
                line = self._add(who, node, x["lookups"], x["name"], x["target"])
                line["bent"] |= x["plugin"] in ("control", "faults")
        for who, section in sections.items():
            left = {name for x in section["outside"] for name in x["written"]}
            for x in section["failed"]:
                line = self._by_name.get((who, x["name"])) or self._add(
                    who, self._meant(who[0], x["name"]), 0, x["name"]
                )
                # Those of an outside host are in its count already.
                line["lookups"] += 0 if x["name"] in left else x["lookups"]
                line["failed"] += x["lookups"]
                line["lookups"] = max(line["lookups"], line["failed"])
                line["bent"] |= x["faulted"]

    def _add(self, who: Who, target: Node, lookups: int, *names: str) -> Section:
        source = Node("workload", *who)
        self.nodes |= {source, target}
        new = {"from": source.id, "to": target.id, "name": names[0]}
        line = self.lines.setdefault(
            (source, target), new | {"lookups": 0, "failed": 0, "bent": False}
        )
        line["lookups"] += lookups
        self._by_name.update({(who, name): line for name in names})
        return line

    def _service(self, name: str) -> Node | None:
        labels = name.removesuffix(self._services).split(".")
        is_service = name.endswith(self._services) and len(labels) > 1
        return Node("service", labels[-1], labels[-2]) if is_service else None

    def _meant(self, home: str, name: str) -> Node:
        """The Service that a failed look-up was for, if another look-up has found it."""
        spellings = f"{name}.{home}{self._services}", name + self._services, name
        known = (node for node in map(self._service, spellings) if node and node in self.nodes)
        return next(known, self._other(home, name))

    def _other(self, home: str, name: str) -> Node:
        """A host that a rule now keeps inside stays the same node."""
        host = Node("host", "", name)
        return host if host in self.nodes else Node("name", home, name)

    def place(self, lookup: Lookup) -> Section:
        """Describe a look-up, and mark its line if a rule has bent it."""
        who, whole, first = workload_of(lookup), lookup.as_query(), lookup.queries[0]
        name = whole.name.removesuffix(".") or "."
        line = self._by_name.get((who, name)) or self._by_name.get((who, lookup.meant[:-1]))
        bent = whole.faulted or bool(whole.cause and whole.cause.code in ("fault", "override"))
        if line and bent:
            line["bent"] = True
        return {
            "id": f"{first.server} {first.id}",
            "time": whole.time,
            "namespace": who[0],
            "workload": who[1],
            "client": whole.pod or whole.client,
            "to": line and line["to"],
            "name": name,
            "type": whole.type,
            "result": "NODATA" if whole.result == "NOERROR" and not lookup.answer else whole.result,
            "failed": not lookup.answer,
            "bent": bent,
            "seconds": whole.duration,
            "cause": whole.cause and whole.cause.message,
            "queries": [
                [x.name, x.type, x.result, x.plugin, [a.split(maxsplit=4)[-1] for a in x.answers]]
                for x in lookup.queries
            ],
        }


def _most_telling(lookups: list[Section], most_bytes: int) -> Iterator[Section]:
    """The latest of each kind come first, so that a busy name does not crowd out the others."""
    latest = {(x["namespace"], x["workload"], x["name"], x["result"]): x["id"] for x in lookups}
    first = set(latest.values())

    def rank(x: Section) -> tuple[bool, bool, float]:
        return x["id"] in first, x["id"] in first and (x["failed"] or x["bent"]), x["time"]

    for lookup in sorted(lookups, key=rank, reverse=True):
        if (size := len(msgspec.json.encode(lookup))) <= most_bytes:
            most_bytes -= size
            yield lookup
