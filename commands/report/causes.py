"""Why look-ups failed: what the server saw then, and what `corepy explain` finds now."""

import asyncio
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from corepy import ConfigError
from corepy.kube import ApiError, Source

from ..cluster import Ref
from .findings import Section

if TYPE_CHECKING:
    from corepy.control.cluster import ClusterConnection

INPUTS_VARIABLE = "COREPY_INPUTS"
MAX_EXPLAINED = 200
_UNKNOWN = ("leaves-cluster", "not-checked")
_COMPLETE = (
    "fault",
    "override",
    "exception",
    "error",
    "aaaa-fails",
    "captured-by-search-domain",
    "service-came-late",
)
"""The causes to which explain has nothing to add."""
_MISSING_SERVICE = re.compile(r"no Service ([a-z0-9-]+) in namespace ([a-z0-9-]+)")


class Inputs(msgspec.Struct, frozen=True):
    """The files that a server answers from."""

    conf: str | None = None
    files: list[str] = []
    namespace: str | None = None
    """Of manifests that name none."""

    @classmethod
    def inherited(cls) -> Self:
        """Those of the `corepy run` around this process."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(os.environ.get(INPUTS_VARIABLE, ""), type=cls)
        return cls()


class Cluster(NamedTuple):
    connection: "ClusterConnection"
    source: Source


def add_causes(
    workloads: list[Section], inputs: Inputs | None, cluster: Cluster | None
) -> list[str]:
    """Give each kept cause its fix. Returns notes on what could not be checked.

    `explain` sees only the present, so what it adds is marked `now`. With no `inputs` it is not
    asked.
    """
    notes, pending = [], []
    for workload in workloads:
        for failure in workload["failed"]:
            causes = failure["causes"] = [_with_fix(x, failure) for x in failure["causes"]]
            if cluster:
                _note_late_service(failure, cluster.connection)
            if all(x["code"] not in _COMPLETE for x in causes):
                pending.append((workload, failure))
    if inputs and pending and not (cluster or inputs.files or inputs.conf):
        notes.append("the failures were not explained: name the manifests with -f")
    elif inputs and pending:
        pending.sort(key=lambda pair: -pair[1]["lookups"])
        if len(pending) > MAX_EXPLAINED:
            notes.append(f"only the {MAX_EXPLAINED} most frequent failures were explained")
        try:
            _explain(pending[:MAX_EXPLAINED], inputs, cluster.source if cluster else Source())
        except (ApiError, ConfigError) as error:
            notes.append(f"the failures were not explained: {error}")
    for _, failure in pending:
        if all(cause["now"] for cause in failure["causes"]):
            failure["causes"].insert(0, _as_answered(failure))
    return notes


def _with_fix(kept: Section, failure: Section) -> Section:
    fixes = {
        "fault": "corepy fault lists the faults, and corepy reset ends them",
        "override": "corepy override lists the overrides",
        "exception": f"correct the {kept['plugin']} plugin; the server's log has the traceback",
        "aaaa-fails": "answer AAAA with NOERROR and no record; in a template, write rcode NOERROR",
        "captured-by-search-domain": f'write "{failure["name"]}." with its last dot, or take that '
        "domain out of the search path in the node's resolv.conf",
    }
    return _cause(kept["code"], kept["message"], fixes.get(kept["code"])) | kept


def _note_late_service(failure: Section, cluster: "ClusterConnection") -> None:
    for cause in failure["causes"]:
        if missing := _MISSING_SERVICE.fullmatch(cause["message"]):
            with suppress(ApiError):
                ref = Ref("Service", missing[2], missing[1])
                if service := cluster.run(cluster.api.get(ref)):
                    made = datetime.fromisoformat(service["metadata"]["creationTimestamp"])
                    # The API server cuts off the fraction of a second.
                    if (seconds := made.timestamp() + 0.5 - failure["first"]) > -0.5:
                        when = f"{max(1, round(seconds))} s after the first look-up"
                        cause |= _late(f"{ref} was made {when}")


def _late(message: str) -> Section:
    fix = "make the Service before its clients start, or have them try again"
    return _cause("service-came-late", message, fix)


def _explain(pairs: list[tuple[Section, Section]], inputs: Inputs, cluster: Source) -> None:
    from ..causes.lookup import explain_names
    from ..sources.inputs import Inputs as ToRead

    default = inputs.namespace or "default"
    questions = [(x["asked"], x["type"], workload["namespace"] or default) for workload, x in pairs]
    conf = Path(inputs.conf) if inputs.conf else None
    to_read = ToRead(inputs.files, inputs.namespace, conf, cluster)
    results = asyncio.run(explain_names(questions, to_read))
    for (_, failure), causes in zip(pairs, results, strict=True):
        kept = {cause["code"]: cause for cause in failure["causes"]}
        for cause in (cause.as_json() for cause in causes if cause.code not in _UNKNOWN):
            if same := kept.pop(cause["code"], None):
                same |= cause
            else:
                failure["causes"].append(cause | {"now": True})
        if causes:
            continue
        for same in kept.values():
            if missing := _MISSING_SERVICE.fullmatch(same["message"]):
                same |= _late(f"Service {missing[2]}/{missing[1]} came only after the look-up")
        # Whether an ExternalName's target exists is for the upstream to say, which is not asked.
        if all(x["code"] not in (*_COMPLETE, "external-name-dangles") for x in kept.values()):
            message = "corepy explain finds no fault in it"
            failure["causes"].append(_cause("resolves-now", message, None) | {"now": True})


def _as_answered(failure: Section) -> Section:
    """No more than the journal says."""
    message = {
        "NXDOMAIN": "the answer was that there is no such name",
        "NODATA": f"the name exists, but has no {failure['type']} record",
        "DROPPED": "it got no reply",
        "TRUNCATED": "the reply was truncated, and the client did not ask again over TCP",
    }.get(failure["result"], f"the answer was {failure['result']}")
    source = f" (from the {failure['plugin']} plugin)" if failure["plugin"] else ""
    return _cause(failure["result"].lower(), message + source, None)


def _cause(code: str, message: str, fix: str | None) -> Section:
    return {"code": code, "message": message, "fix": fix, "now": False}
