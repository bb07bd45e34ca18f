"""Wait for a Deployment's new pods, and say why if they do not come."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from corepy.kube.client import ApiError
from corepy_plugins.shared.selftest import FAILED

from .cluster import Cluster, Object, Ref
from .console import say
from .errors import DeployError
from .settings import DIGEST
from .target import Target

_POLL_SECONDS = 0.25
_LOG_LINES = 40
_LOG_SECONDS = 1
_SHUTDOWN_SECONDS = 10
_PROXY_SECONDS = 3
"""Time for kube-proxy, which writes its rules once a second, to stop using a pod."""
_NOT_LOADED = "push the image, or load it into the nodes, as with: kind load docker-image IMAGE"
_FATAL_REASONS = {
    "CrashLoopBackOff": "",
    "CreateContainerConfigError": "",
    "ErrImageNeverPull": _NOT_LOADED,
    "ImagePullBackOff": _NOT_LOADED,
    "InvalidImageName": "",
    "RunContainerError": "",
}
"""Reasons for which a container waits, with their fixes."""


async def wait_for_rollout(
    cluster: Cluster,
    target: Target,
    timeout: float,
    *,
    fail_fast: bool = False,
    quiet: bool = False,
) -> None:
    """Wait until only pods of `target`'s template run. `timeout` is seconds with no progress.

    The way back does not fail fast: a pod that crashed on corepy's Corefile recovers by itself.
    """
    seen: set[str] = set()
    deadline = time.monotonic() + timeout
    pods: list[Object] = []
    logs_read = time.monotonic()
    while True:
        trouble = ""
        try:
            deployment = await _current(cluster, target)
            pods = await _new_pods(cluster, target)
        except ApiError as error:
            trouble = f" ({error})"
        else:
            progress, done = _progress(deployment)
            if progress not in seen:  # a pod that flaps is no progress
                seen.add(progress)
                if not quiet:
                    say(f"  {progress}")
                deadline = time.monotonic() + timeout
            if done:
                return
            if fail_fast and (cause := _failure(target, deployment, pods)):
                break
            if fail_fast and time.monotonic() > logs_read + _LOG_SECONDS:
                logs_read = time.monotonic()
                if cause := await _failed_self_test(cluster, target, pods):
                    break
        if time.monotonic() > deadline:
            cause = f"it made no progress for {timeout:g} s{trouble}"
            break
        await asyncio.sleep(_POLL_SECONDS)
    # Replicas fail alike, so the one that got furthest tells it all.
    unready = [pod for pod in pods if not _status(target, pod).get("ready")]
    unready.sort(key=lambda pod: -len(str(_status(target, pod))))
    details = await _describe_pod(cluster, target, unready[0]) if unready else []
    raise DeployError("\n".join([f"the rollout failed: {cause}", *details]))


async def wait_for_old_pods(cluster: Cluster, target: Target) -> None:
    """Pods that are shutting down still answer for a moment."""
    deadline = time.monotonic() + _PROXY_SECONDS
    while time.monotonic() < deadline:
        pods = await cluster.find_if_allowed("Pod", target.namespace, labelSelector=target.selector)
        if not any("deletionTimestamp" in pod["metadata"] for pod in pods):
            return
        await asyncio.sleep(_POLL_SECONDS)


async def wait_for_no_pods(cluster: Cluster, namespace: str, selector: str) -> None:
    """For as long as a pod usually takes to shut down."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while time.monotonic() < deadline:
        if not await cluster.find_if_allowed("Pod", namespace, labelSelector=selector):
            return
        await asyncio.sleep(_POLL_SECONDS)


async def wait_for_deletion(cluster: Cluster, refs: Iterable[Ref], timeout: float) -> None:
    """A deleted CustomResourceDefinition stays until its objects are gone."""
    deadline = time.monotonic() + timeout
    for ref in refs:
        while (stored := await cluster.get(ref)) and "deletionTimestamp" in stored["metadata"]:
            if time.monotonic() > deadline:
                raise DeployError(f"{ref} is still being deleted; look at its objects' finalizers")
            await asyncio.sleep(_POLL_SECONDS)


async def _current(cluster: Cluster, target: Target) -> Object:
    deployment = await cluster.get(target.ref)
    if deployment is None:
        raise DeployError(f"something deleted {target.ref}")
    image = Target(deployment, target.container_name).container["image"]
    if not _is_image_of(target, image):
        raise DeployError(f"something else changed the image of {target.ref} to {image}")
    return deployment


def _is_image_of(target: Target, image: str) -> bool:
    """An admission webhook may put a mirror's name in front."""
    return f"/{image}".endswith(f"/{target.container['image']}")


async def _new_pods(cluster: Cluster, target: Target) -> list[Object]:
    """Old pods are left out: one of CoreDNS that starts now may fail on corepy's directives."""
    template = target.deployment["spec"]["template"]["metadata"]
    pods = await cluster.find_if_allowed("Pod", target.namespace, labelSelector=target.selector)
    digest = template.get("annotations", {}).get(DIGEST)
    return [
        pod
        for pod in pods
        if "deletionTimestamp" not in pod["metadata"]
        and pod["metadata"].get("annotations", {}).get(DIGEST) == digest
        and any(_is_image_of(target, container["image"]) for container in pod["spec"]["containers"])
    ]


def _is_observed(deployment: Object) -> bool:
    observed = deployment["status"].get("observedGeneration", 0)
    return bool(observed >= deployment["metadata"]["generation"])


def _progress(deployment: Object) -> tuple[str, bool]:
    if not _is_observed(deployment):
        return "waiting for the Deployment's controller", False
    wanted, status = deployment["spec"]["replicas"], deployment["status"]
    total, new, ready = (
        status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")
    )
    progress = f"{new} of {wanted} new pods, {total - new} old, {ready} ready"
    return progress, total == new == ready == wanted


def _failure(target: Target, deployment: Object, pods: list[Object]) -> str:
    for pod in pods:
        reason = _status(target, pod).get("state", {}).get("waiting", {}).get("reason")
        if reason in _FATAL_REASONS:
            return "; ".join(filter(None, [f"a new pod is in {reason}", _FATAL_REASONS[reason]]))
    earlier = target.deployment["status"].get("conditions", [])
    for condition in deployment["status"].get("conditions", []):
        stuck = condition.get("reason") in ("ProgressDeadlineExceeded", "FailedCreate")
        if stuck and condition not in earlier:
            return str(condition.get("message", condition["reason"]))
    return ""


async def _failed_self_test(cluster: Cluster, target: Target, pods: list[Object]) -> str:
    for pod in pods:
        status = _status(target, pod)
        if "running" in status.get("state", {}) and not status["ready"]:
            log = await _log(cluster, target, pod, 1000)
            if FAILED in log:
                problem = log.partition(FAILED)[2].partition(": ")[2].partition("\n")[0]
                return f"a new pod does not resolve the cluster's names: {problem}"
    return ""


async def _log(cluster: Cluster, target: Target, pod: Object, lines: int) -> str:
    ref = Ref("Pod", target.namespace, pod["metadata"]["name"])
    query: dict[str, str | int] = {"container": target.container_name, "tailLines": lines}
    with suppress(ApiError, TimeoutError):  # a container that never ran has no log
        async with asyncio.timeout(5):
            return await cluster.request("GET", f"{ref.path}/log", params=query) or ""
    return ""


def _status(target: Target, pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == target.container_name), {})


async def _describe_pod(cluster: Cluster, target: Target, pod: Object) -> list[str]:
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
    log = await _log(cluster, target, pod, _LOG_LINES)
    return list(dict.fromkeys([*lines, *(f"  | {line}" for line in log.splitlines())]))
