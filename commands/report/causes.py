"""Why look-ups failed: what the journal shows, or else what `corepy explain` finds."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from corepy import ConfigError
from corepy.kube import ApiError, Source

from .findings import Finding

INPUTS_VARIABLE = "COREPY_INPUTS"
MAX_EXPLAINED = 200
_UNKNOWN = ("leaves-cluster", "not-checked")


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


def add_causes(
    workloads: list[Finding], inputs: Inputs | None, cluster: Source | None
) -> list[str]:
    """With no `inputs`, explain is not asked. Returns notes on what could not be checked."""
    failures = [(workload, failure) for workload in workloads for failure in workload["failed"]]
    notes = []
    if inputs and failures and not (cluster or inputs.files or inputs.conf):
        notes.append("the failures were not explained: name the manifests with -f")
    elif inputs and failures:
        failures.sort(key=lambda pair: -pair[1]["lookups"])
        if len(failures) > MAX_EXPLAINED:
            notes.append(f"only the {MAX_EXPLAINED} most frequent failures were explained")
        try:
            _explain(failures[:MAX_EXPLAINED], inputs, cluster or Source())
        except (ApiError, ConfigError) as error:
            notes.append(f"the failures were not explained: {error}")
    for _, failure in failures:
        # A typo stays a typo, although a fault hit the last step of its walk.
        failure["causes"] += filter(None, [_evident(failure)])
        failure["causes"] = failure["causes"] or [_as_answered(failure)]
    return notes


def _evident(failure: Finding) -> Finding | None:
    if failure["faulted"]:
        return _cause(
            "fault", "a fault hit it", "corepy fault lists them, and corepy reset ends them"
        )
    if failure["plugin"] == "control":
        message = f"an override gives it no {failure['type']} record"
        return _cause("override", message, "corepy override lists them")
    return None


def _explain(pairs: list[tuple[Finding, Finding]], inputs: Inputs, cluster: Source) -> None:
    from ..causes.lookup import explain_names
    from ..sources.inputs import Inputs as ToRead

    default = inputs.namespace or "default"
    questions = [(x["asked"], x["type"], workload["namespace"] or default) for workload, x in pairs]
    conf = Path(inputs.conf) if inputs.conf else None
    to_read = ToRead(inputs.files, inputs.namespace, conf, cluster)
    results = asyncio.run(explain_names(questions, to_read))
    for (workload, failure), causes in zip(pairs, results, strict=True):
        failure["causes"] = [cause.as_json() for cause in causes if cause.code not in _UNKNOWN]
        if failure["causes"]:  # It was meant for the cluster, although its walk ended outside.
            others = [host for host in workload["outside"] if host["name"] != failure["name"]]
            workload["outside"] = others
        elif not causes and not _evident(failure):
            message = "it failed then, but corepy explain finds no fault in it now"
            failure["causes"] = [_cause("resolves-now", message, None)]


def _as_answered(failure: Finding) -> Finding:
    """No more than the journal says."""
    message = {
        "NXDOMAIN": "the answer was that there is no such name",
        "NODATA": f"the name exists, but has no {failure['type']} record",
        "DROPPED": "it got no reply",
        "TRUNCATED": "the reply was truncated, and the client did not ask again over TCP",
    }.get(failure["result"], f"the answer was {failure['result']}")
    source = f" (from the {failure['plugin']} plugin)" if failure["plugin"] else ""
    return _cause(failure["result"].lower(), message + source, None)


def _cause(code: str, message: str, fix: str | None) -> Finding:
    return {"code": code, "message": message, "fix": fix}
