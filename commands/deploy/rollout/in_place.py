"""Edited plugin files, loaded by the pods that run.

This is only a short cut. Whatever goes wrong on it, the earlier files stay or come back, and new
pods get the edit. So it is always the rollout that calls a plugin bad.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from corepy.control.client import TOKEN_VARIABLE, ControlClient
from corepy.control.cluster import ClusterConnection
from corepy.control.endpoint import ControlError
from corepy.kube import ApiError, Source
from corepy.kube.discovery import DnsDeployment
from corepy_plugins.control.crds import MERGE_PATCH

from ...cluster import Cluster, Object, Ref
from ..delivery.parts import HOME
from ..overlay import OVERLAY, PLUGINS_FOLDER
from ..steps import Step
from ..workload import LOADING, files_of, memory_limit
from . import trial
from .waiting import new_pods

_SCRATCH = f"{HOME}/trial"
_PATIENCE_SECONDS = 15
_POLL_SECONDS, _TOUCH_SECONDS = 0.05, 0.5


class NotLoadedError(Exception):
    """Its text says why."""


async def load_in_place(
    cluster: Cluster, source: Source, corepy: DnsDeployment, ref: Ref, old: Object, new: Object
) -> None:
    """Change the mounted ConfigMap `ref` from `old` to `new`. Raises NotLoadedError."""
    try:
        async with _running(cluster, source, corepy) as pods:
            await pods.try_out(new)
            try:
                await pods.load(ref, new)
            except (NotLoadedError, ApiError, ControlError):
                await pods.load(ref, old, despite_failure=True)
                raise
    except (ApiError, ControlError) as error:
        raise NotLoadedError(str(error)) from None


@asynccontextmanager
async def _running(
    cluster: Cluster, source: Source, corepy: DnsDeployment
) -> AsyncIterator["_Pods"]:
    if not (names := await _pod_names(cluster, corepy)):
        raise NotLoadedError("there is no pod")
    with ClusterConnection(source, _PATIENCE_SECONDS, corepy.namespace) as connection:
        token = os.environ.get(TOKEN_VARIABLE)
        control = await asyncio.to_thread(connection.control, names, token=token)
        yield _Pods(cluster, corepy, names, control)


async def _pod_names(cluster: Cluster, corepy: DnsDeployment) -> list[str]:
    return sorted(pod["metadata"]["name"] for pod in await new_pods(cluster, corepy))


class _Pods:
    def __init__(
        self, cluster: Cluster, corepy: DnsDeployment, names: list[str], control: ControlClient
    ) -> None:
        self._cluster, self._corepy, self._names, self._control = cluster, corepy, names, control
        self._refs = [Ref("Pod", corepy.namespace, name) for name in names]

    async def try_out(self, body: Object) -> None:
        corepy, files = self._corepy, _plugin_files(body)
        names = {path.removeprefix(f"{PLUGINS_FOLDER}/"): data for path, data in files.items()}
        limit = memory_limit(corepy.container)
        given = trial.Trial(corepy.flags().conf, OVERLAY, PLUGINS_FOLDER, names, _SCRATCH, limit)
        command = ["python3", "-Pc", Path(trial.__file__).read_text()]
        where = self._refs[0], corepy.container_name
        try:
            async with asyncio.timeout(given.seconds + _PATIENCE_SECONDS):
                output = await self._cluster.client.execute(
                    *where, command, msgspec.json.encode(given)
                )
        except TimeoutError:
            output = b""
        if trial.PASSED not in (lines := output.decode(errors="replace").splitlines()):
            raise NotLoadedError(f"its trial ended with: {lines[-1] if lines else 'no output'}")

    async def load(self, ref: Ref, body: Object, *, despite_failure: bool = False) -> None:
        """The mark `LOADING` stays on the ConfigMap unless every pod is known to run its files."""
        await _change(ref, body, {LOADING: "true"}).take(self._cluster)
        scripts = {path: data for path, data in _plugin_files(body).items() if path.endswith(".py")}
        wanted = {path: hashlib.sha512(data).hexdigest() for path, data in scripts.items()}
        deadline, touched = time.monotonic() + _PATIENCE_SECONDS, -_TOUCH_SECONDS
        while True:
            if time.monotonic() > touched + _TOUCH_SECONDS:
                touched = time.monotonic()
                await asyncio.gather(*map(self._touch, self._refs))
            loaded = await asyncio.to_thread(self._control.reload)
            settled = [x for x in loaded if not x["reloading"]]
            behind = [x for x in settled if not wanted.items() <= x["files"].items()]
            if settled == loaded and not behind:
                break
            failure = next((x["failure"] for x in behind if x["failure"]), "")
            if (failure and not despite_failure) or time.monotonic() > deadline:
                raise NotLoadedError(failure or "their files were not renewed in time")
            await asyncio.sleep(_POLL_SECONDS)
        if await _pod_names(self._cluster, self._corepy) != self._names:
            raise NotLoadedError("a pod came or went meanwhile")
        await _change(ref, body, {}).take(self._cluster)

    async def _touch(self, pod: Ref) -> None:
        """A kubelet renews a pod's ConfigMaps once a minute, and whenever the pod is changed."""
        patch = {"metadata": {"annotations": {"corepy/touched": str(time.time())}}}
        await self._cluster.request("PATCH", pod.path, body=patch, content_type=MERGE_PATCH)


def _plugin_files(body: Object) -> dict[str, bytes]:
    files = files_of(body).items()
    return {path: data for path, data in files if path.startswith(f"{PLUGINS_FOLDER}/")}


def _change(ref: Ref, body: Object, marks: dict[str, str]) -> Step:
    def edit(old: Object | None) -> Object:
        if old is None:
            raise NotLoadedError(f"{ref} was deleted meanwhile")
        others = {k: v for k, v in old["metadata"].get("annotations", {}).items() if k != LOADING}
        contents = {key: body.get(key, {}) for key in ("data", "binaryData")}
        return old | contents | {"metadata": old["metadata"] | {"annotations": others | marks}}

    return Step(ref, edit)
