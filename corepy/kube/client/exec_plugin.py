"""Getting credentials from a kubeconfig's `exec` plugin."""

import asyncio
import contextlib
import json
import math
import os
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from kubernetes_asyncio.config.exec_provider import ExecProvider
from kubernetes_asyncio.config.kube_config import ConfigNode

from .profile import Login

_KEPT_OF_STDERR = 4096


async def log_in(config: dict[str, Any], cluster: dict[str, Any]) -> Login:
    """The library reads the config, but does not run the plugin.

    It would not pass on the cluster for `provideClusterInfo`, would wait for ever if a child of
    the plugin kept stderr open, would hide prompts, and would write a key to a temporary file.
    """
    plugin = ExecProvider(ConfigNode("exec", config))
    interactive = config.get("interactiveMode") != "Never" and os.isatty(0)
    spec: dict[str, Any] = {"interactive": interactive}
    if config.get("provideClusterInfo"):
        spec["cluster"] = cluster
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        output = await _run(
            plugin.args, plugin.env | {"KUBERNETES_EXEC_INFO": json.dumps(info)}, interactive
        )
    except FileNotFoundError:
        hint = " ".join(str(config.get("installHint", "")).split())
        raise ValueError(f"it is not installed. {hint}".strip(". ")) from None
    try:
        reply = json.loads(output)
        version, status = reply["apiVersion"], dict(reply["status"])
    except (ValueError, KeyError, TypeError):
        raise ValueError("it did not print an ExecCredential in JSON") from None
    if version != plugin.api_version:
        raise ValueError(f"it answered in {version}, and not in {plugin.api_version}")
    token, expiry = status.get("token"), status.get("expirationTimestamp")
    if not token and not status.get("clientCertificateData"):
        raise ValueError("it gave neither a token nor a certificate")
    return Login(
        f"Bearer {token.strip()}" if token else None,
        status.get("clientCertificateData"),
        status.get("clientKeyData"),
        datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
    )


async def _run(command: list[str], environment: dict[str, str], interactive: bool) -> bytes:
    said = bytearray()
    with _collecting(said) as stderr:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if sys.stderr.isatty() else stderr,
        )
        try:
            output, _ = await process.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        words = " ".join(said.decode(errors="replace").split())
        raise ValueError(f"it exited with status {process.returncode}. {words}".strip(". "))
    return output


@contextlib.contextmanager
def _collecting(said: bytearray) -> Iterator[int]:
    """A descriptor to write to. Its end is not waited for, since a child may hold it open."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def read() -> None:
        with contextlib.suppress(BlockingIOError):
            said[:] = (said + os.read(reader, 1 << 16))[-_KEPT_OF_STDERR:]

    loop = asyncio.get_running_loop()
    loop.add_reader(reader, read)
    try:
        yield writer
    finally:
        loop.remove_reader(reader)
        read()
        os.close(reader)
        os.close(writer)
