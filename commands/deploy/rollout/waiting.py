"""Wait for a Deployment's new pods, and say why if they do not come."""

import asyncio
import os
import time
from collections.abc import Iterable

from corepy import parse_duration
from corepy.kube import ApiError
from corepy.kube.discovery import DnsDeployment

from ... import terminal
from ...cluster import Cluster, Object, Ref
from ...errors import CommandError
from ..steps import read
from ..workload import DIGEST
from .failures import describe_unready, failed_self_test, failure, read_log
from .placement import Placement
from .stopping import StoppingPods

_TIMEOUT = "COREPY_ROLLOUT_TIMEOUT"
TIMEOUT_HELP = f"A rollout fails after 3m with no progress. Set {_TIMEOUT} to change that."
_POLL_SECONDS = 0.25
_LOG_SECONDS = 1
_SHUTDOWN_SECONDS = 10
_BANNER = "CoreDNS-"
"""CoreDNS prints its version once it listens, unless it has -quiet."""
_BANNER_SECONDS = 30


def rollout_timeout() -> float:
    try:
        return parse_duration(os.environ.get(_TIMEOUT) or "3m")
    except ValueError as error:
        raise CommandError(f"{_TIMEOUT}: {error}") from None


async def wait_for_rollout(
    cluster: Cluster, target: DnsDeployment, timeout: float, *, must_serve: bool = False
) -> None:
    """Wait until only pods of `target`'s template run. `timeout` is seconds with no progress.

    With `must_serve`, a pod that fails ends the wait, and zero replicas are a failure.
    """
    seen: set[str] = set()
    deadline = time.monotonic() + timeout
    pods: list[Object] = []
    logs_read, stopping = time.monotonic(), StoppingPods(cluster, target)
    placement = Placement(cluster, target)
    with terminal.progress(f"Waiting for the pods of {target.ref}"):
        while True:
            trouble = ""
            await stopping.withdraw()
            try:
                deployment = await _current(cluster, target)
                pods = await new_pods(cluster, target)
                spare = await placement.place(pods, deployment["spec"]["replicas"])
            except ApiError as error:
                trouble = f" ({error})"
            else:
                progress, done = _progress(deployment, spare)
                if progress not in seen:  # a pod that flaps is no progress
                    seen.add(progress)
                    deadline = time.monotonic() + timeout
                if must_serve and not deployment["spec"]["replicas"]:
                    raise CommandError(f"something else scaled {target.ref} to zero")
                if done:
                    await stopping.wait()
                    return
                if must_serve and (cause := failure(target, deployment, pods)):
                    break
                if must_serve and time.monotonic() > logs_read + _LOG_SECONDS:
                    logs_read = time.monotonic()
                    if cause := await failed_self_test(cluster, target, pods):
                        raise CommandError(f"the rollout failed: {cause}")
                trouble = f" ({progress})"
            if time.monotonic() > deadline:
                cause = f"it made no progress for {timeout:g} s{trouble}"
                break
            await asyncio.sleep(_POLL_SECONDS)
    details = await describe_unready(cluster, target, pods)
    raise CommandError("\n".join([f"the rollout failed: {cause}", *details]))


async def wait_for_banners(cluster: Cluster, coredns: DnsDeployment) -> None:
    """With no readiness probe, a pod counts as ready before CoreDNS listens."""
    deadline = time.monotonic() + _BANNER_SECONDS
    for pod in await new_pods(cluster, coredns):
        while pod["spec"].get("nodeName") and time.monotonic() < deadline:
            if _BANNER in await read_log(cluster, coredns, pod, 1000):
                break
            await asyncio.sleep(_POLL_SECONDS)


async def wait_for_no_pods(cluster: Cluster, successor: DnsDeployment, selector: str) -> None:
    """For as long as a pod usually takes to shut down."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    stopping = StoppingPods(cluster, successor)
    while time.monotonic() < deadline:
        if not await cluster.find_if_allowed("Pod", successor.namespace, labelSelector=selector):
            return
        await stopping.withdraw()
        await asyncio.sleep(_POLL_SECONDS)


async def wait_until_stopped(cluster: Cluster, target: DnsDeployment) -> None:
    """Until all its pods have been told to stop. Its owner may well start them again."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while time.monotonic() < deadline and (stored := await cluster.get(target.ref)):
        if _is_observed(stored) and not stored["status"].get("replicas"):
            return
        await asyncio.sleep(_POLL_SECONDS)


async def wait_for_deletion(cluster: Cluster, refs: Iterable[Ref], timeout: float) -> None:
    """A deleted CustomResourceDefinition stays until its objects are gone."""
    deadline = time.monotonic() + timeout
    for ref in refs:
        while (stored := await read(cluster, ref)) and "deletionTimestamp" in stored["metadata"]:
            if time.monotonic() > deadline:
                raise CommandError(f"{ref} is still being deleted; look at its objects' finalizers")
            await asyncio.sleep(_POLL_SECONDS)


async def _current(cluster: Cluster, target: DnsDeployment) -> Object:
    deployment = await cluster.get(target.ref)
    if deployment is None:
        raise CommandError(f"something deleted {target.ref}")
    image = DnsDeployment(deployment, target.container_name).image
    if not _is_image_of(target, image):
        raise CommandError(f"something else changed the image of {target.ref} to {image}")
    return deployment


def _is_image_of(target: DnsDeployment, image: str) -> bool:
    """An admission webhook may put a mirror's name in front."""
    return f"/{image}".endswith(f"/{target.image}")


async def new_pods(cluster: Cluster, target: DnsDeployment) -> list[Object]:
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


def _progress(deployment: Object, spare: int) -> tuple[str, bool]:
    """`spare` pods have no node, and are not waited for."""
    if not _is_observed(deployment):
        return "waiting for the Deployment's controller", False
    wanted, status = deployment["spec"]["replicas"], deployment["status"]
    total, new, ready = (
        status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")
    )
    progress = f"{new} of {wanted} new pods, {total - new} old, {ready} ready"
    return progress, total == new == wanted and ready >= max(wanted - spare, min(wanted, 1))
