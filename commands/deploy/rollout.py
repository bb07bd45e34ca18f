"""Wait for a Deployment's new pods, and say why if they do not come."""

import asyncio
import time
from collections.abc import Iterable

from corepy.kube.client import ApiError

from .cluster import Cluster, Object, Ref
from .console import say
from .errors import DeployError
from .failures import describe_unready, failed_self_test, failure
from .settings import DIGEST
from .stopping import StoppingPods
from .target import Target

_POLL_SECONDS = 0.25
_LOG_SECONDS = 1
_SHUTDOWN_SECONDS = 10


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
    logs_read, stopping = time.monotonic(), StoppingPods(cluster, target)
    while True:
        trouble = ""
        await stopping.withdraw()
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
                await stopping.wait()
                return
            if fail_fast and (cause := failure(target, deployment, pods)):
                break
            if fail_fast and time.monotonic() > logs_read + _LOG_SECONDS:
                logs_read = time.monotonic()
                if cause := await failed_self_test(cluster, target, pods):
                    break
        if time.monotonic() > deadline:
            cause = f"it made no progress for {timeout:g} s{trouble}"
            break
        await asyncio.sleep(_POLL_SECONDS)
    details = await describe_unready(cluster, target, pods)
    raise DeployError("\n".join([f"the rollout failed: {cause}", *details]))


async def wait_until_serving(cluster: Cluster, target: Target, timeout: float) -> None:
    """For a server that is to replace another: zero pods are a finished rollout too."""
    await wait_for_rollout(cluster, target, timeout, fail_fast=True)
    if not (await _current(cluster, target))["spec"]["replicas"]:
        raise DeployError(f"something else scaled {target.ref} to zero")


async def wait_for_no_pods(cluster: Cluster, successor: Target, selector: str) -> None:
    """For as long as a pod usually takes to shut down."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    stopping = StoppingPods(cluster, successor)
    while time.monotonic() < deadline:
        if not await cluster.find_if_allowed("Pod", successor.namespace, labelSelector=selector):
            return
        await stopping.withdraw()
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
