"""Wait for a Deployment's new pods, and say why if they do not come."""

import asyncio
import time
from contextlib import suppress

from corepy.kube.client import ApiError

from .cluster import Cluster, Object, Ref
from .console import say
from .errors import SwapError
from .settings import DIGEST
from .target import Target

_POLL_SECONDS = 0.25
_LOG_LINES = 20
_NOT_LOADED = "push the image, or load it into the nodes, as with: kind load docker-image IMAGE"
_HOPELESS = {
    "CrashLoopBackOff": "",
    "CreateContainerConfigError": "",
    "ErrImageNeverPull": _NOT_LOADED,
    "ImagePullBackOff": _NOT_LOADED,
    "InvalidImageName": "",
    "RunContainerError": "",
}
"""Reasons for which a container waits, with their fixes."""


async def wait_for_rollout(
    cluster: Cluster, target: Target, patience: float, *, fail_fast: bool = False
) -> None:
    """Wait until only pods of `target`'s template run. `patience` is seconds with no progress.

    The way back does not fail fast: a pod that crashed on corepy's Corefile recovers by itself.
    """
    seen: set[str] = set()
    deadline = time.monotonic() + patience
    pods: list[Object] = []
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
                say(f"  {progress}")
                deadline = time.monotonic() + patience
            if done:
                return
            if fail_fast and (cause := _failure(target, deployment, pods)):
                break
        if time.monotonic() > deadline:
            cause = f"it made no progress for {patience:g} s{trouble}"
            break
        await asyncio.sleep(_POLL_SECONDS)
    details = [line for pod in pods[:3] for line in await _account_of(cluster, target, pod)]
    raise SwapError("\n".join([f"the rollout failed: {cause}", *details]))


async def _current(cluster: Cluster, target: Target) -> Object:
    deployment = await cluster.get(target.ref)
    if deployment is None:
        raise SwapError(f"something deleted {target.ref}")
    image = Target(deployment, target.container_name).container["image"]
    if not _is_image_of(target, image):
        raise SwapError(f"something else changed the image of {target.ref} to {image}")
    return deployment


def _is_image_of(target: Target, image: str) -> bool:
    """An admission webhook may put a mirror's name in front."""
    return f"/{image}".endswith(f"/{target.container['image']}")


async def _new_pods(cluster: Cluster, target: Target) -> list[Object]:
    """Old pods are left out: one of CoreDNS that starts now may fail on corepy's directives."""
    template = target.deployment["spec"]["template"]["metadata"]
    selector = ",".join(f"{key}={value}" for key, value in template["labels"].items())
    digest = template.get("annotations", {}).get(DIGEST)
    return [
        pod
        for pod in await cluster.find_if_allowed("Pod", target.namespace, labelSelector=selector)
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
        if reason in _HOPELESS:
            return "; ".join(filter(None, [f"a new pod is in {reason}", _HOPELESS[reason]]))
    earlier = target.deployment["status"].get("conditions", [])
    for condition in deployment["status"].get("conditions", []):
        stuck = condition.get("reason") in ("ProgressDeadlineExceeded", "FailedCreate")
        if stuck and condition not in earlier:
            return str(condition.get("message", condition["reason"]))
    return ""


def _status(target: Target, pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == target.container_name), {})


async def _account_of(cluster: Cluster, target: Target, pod: Object) -> list[str]:
    ref, status = Ref("Pod", target.namespace, pod["metadata"]["name"]), _status(target, pod)
    if status.get("ready"):
        return []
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
    query: dict[str, str | int] = {"container": target.container_name, "tailLines": _LOG_LINES}
    with suppress(ApiError, TimeoutError):  # a container that never ran has no log
        async with asyncio.timeout(5):
            log = await cluster.request("GET", f"{ref.path}/log", params=query)
        lines += [f"  | {line}" for line in (log or "").splitlines()]
    return list(dict.fromkeys(lines))
