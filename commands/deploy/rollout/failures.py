"""Why a Deployment's new pods do not get ready."""

import asyncio
from contextlib import suppress

from corepy.kube import ApiError
from corepy.kube.discovery import DnsDeployment
from corepy_plugins.shared.selftest import FAILED

from ...cluster import Cluster, Object, Ref
from ..delivery.parts import UNPACK

_LOG_LINES = 40
_NOT_LOADED = "push the image, or load it into the nodes, as with: kind load docker-image IMAGE"
_SLOW_API_SERVER = "cache: timed out"
"""A kubelet waits only a second for a Secret, and then tries again."""
_NO_BASE = "the nodes cannot pull the base image; name a mirror's copy with --base-image"
_FATAL_REASONS = {
    "CrashLoopBackOff": "",
    "CreateContainerConfigError": "",
    "ErrImageNeverPull": _NOT_LOADED,
    "ErrImagePull": _NOT_LOADED,
    "ImagePullBackOff": _NOT_LOADED,
    "InvalidImageName": "",
    "RunContainerError": "",
}
"""Reasons for which a container waits, with their fixes."""


def failure(target: DnsDeployment, deployment: Object, pods: list[Object]) -> str:
    for pod in pods:
        status = _status(target, pod)
        waiting = status.get("state", {}).get("waiting", {})
        if _SLOW_API_SERVER in waiting.get("message", ""):
            continue
        if (fix := _FATAL_REASONS.get(reason := waiting.get("reason"))) is not None:
            fix = _NO_BASE if fix and status["name"] == UNPACK else fix
            return "; ".join(filter(None, [f"a new pod is in {reason}", fix]))
    earlier = target.deployment["status"].get("conditions", [])
    for condition in deployment["status"].get("conditions", []):
        stuck = condition.get("reason") in ("ProgressDeadlineExceeded", "FailedCreate")
        if stuck and condition not in earlier:
            return str(condition.get("message", condition["reason"]))
    return ""


async def failed_self_test(cluster: Cluster, target: DnsDeployment, pods: list[Object]) -> str:
    """With the log of the pod that failed it. The others may not have got so far."""
    for pod in pods:
        status = _status(target, pod)
        if "running" in status.get("state", {}) and not status["ready"]:
            log = await read_log(cluster, target, pod, 1000)
            if FAILED in log:
                problem = log.partition(FAILED)[2].partition(": ")[2].partition("\n")[0]
                cause = f"a new pod does not resolve the cluster's names: {problem}"
                return "\n".join([cause, *_quoted(log.splitlines()[-_LOG_LINES:])])
    return ""


def _quoted(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(f"  | {line}" for line in lines))


async def read_log(cluster: Cluster, target: DnsDeployment, pod: Object, lines: int) -> str:
    ref = Ref("Pod", target.namespace, pod["metadata"]["name"])
    container = _status(target, pod).get("name", target.container_name)
    query: dict[str, str | int] = {"container": container, "tailLines": lines}
    with suppress(ApiError, TimeoutError):  # a container that never ran has no log
        async with asyncio.timeout(20):
            return await cluster.request("GET", f"{ref.path}/log", params=query) or ""
    return ""


def _status(target: DnsDeployment, pod: Object) -> Object:
    """Of the server's container, or of an init container that holds it up."""
    for status in pod["status"].get("initContainerStatuses", []):
        if not status["ready"]:
            return dict(status)
    statuses = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == target.container_name), {})


async def describe_unready(
    cluster: Cluster, target: DnsDeployment, pods: list[Object]
) -> list[str]:
    """Replicas fail alike, so this is the state and log of the one with the most to tell."""
    unready = [pod for pod in pods if not _status(target, pod).get("ready")]
    if not unready:
        return []
    pod = max(unready, key=lambda pod: len(str(_status(target, pod))))
    ref, status = Ref("Pod", target.namespace, pod["metadata"]["name"]), _status(target, pod)
    facts = [
        *(c for c in pod["status"].get("conditions", []) if c["status"] == "False"),
        *status.get("state", {}).values(),
        *status.get("lastState", {}).values(),
    ]
    lines = [f"{ref} is {pod['status'].get('phase', 'Pending')}"]
    for fact in facts:
        code = f"exit code {fact['exitCode']}" if "exitCode" in fact else ""
        if words := list(filter(None, [fact.get("reason"), code, fact.get("message")])):
            lines.append("  " + ": ".join(words))
    log = await read_log(cluster, target, pod, _LOG_LINES)
    return [*dict.fromkeys(lines), *_quoted(log.splitlines())]
