"""Wheels travel in ConfigMaps, and an init container unpacks them for the official Python image."""

import base64
import hashlib
import platform
import re
import zipfile
from collections.abc import Collection
from copy import deepcopy
from pathlib import Path

from corepy.kube.discovery import DnsDeployment

from ...cluster import Object, Ref
from ...errors import CommandError
from ..steps import WHEELS
from . import unpack
from .own import WHEEL, archive, server_wheel
from .requirements import for_pods
from .wheels import Target, gather, wheels_in

BASE_IMAGE, BASE_PYTHON = "python:3.14-slim", "3.14"
UNPACK = "corepy-unpack"
"""The init container's name."""
MAX_BYTES = 100_000_000
_PART_BYTES = 1_000_000
HOME, _PARTS = "/opt/corepy", "/opt/corepy-wheels"
_USER = 65532
"""CoreDNS's image has this one too."""
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "arm": "armv7l"}


def find_targets(base_image: str, pod: Object, nodes: list[Object]) -> list[Target]:
    """One for each architecture among the nodes that the pod may run on."""
    tag = base_image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    if "alpine" in tag:
        raise CommandError(f"{base_image} has musl, for which there are no wheels; use a slim one")
    version = re.match(r"3\.(\d+)", tag)
    if version and int(version[1]) < 11:
        raise CommandError(f"{base_image} has Python {version[0]}; corepy needs 3.11 or later")
    wanted = {"kubernetes.io/os": "linux"} | pod.get("nodeSelector", {})
    labels = (node["metadata"].get("labels", {}) for node in nodes)
    names = {x.get("kubernetes.io/arch") for x in labels if wanted.items() <= x.items()}
    machines = {
        _MACHINES.get(name, name) for name in set(filter(None, names)) or [platform.machine()]
    }
    return [Target(version[0] if version else BASE_PYTHON, name) for name in sorted(machines)]


async def deliver(
    corepy: DnsDeployment, targets: list[Target], requirements: list[str], extras: Collection[str]
) -> dict[Ref, Object]:
    """Make the pods run corepy from wheels. Returns the ConfigMaps that hold those."""
    # corepy has a bundle to itself, so that a new corepy does not send its dependencies again.
    bundles = {"any": archive({WHEEL: server_wheel()}, zipfile.ZIP_STORED)}
    for target in targets:
        needs = for_pods(requirements, extras, target.environment)
        bundles[target.machine] = await gather(needs, target)
    _check_size(bundles.values())
    parts, arguments = {}, [_PARTS, targets[0].python]
    for machine, data in bundles.items():
        digest = hashlib.sha256(data).hexdigest()
        arguments.append(f"{machine}={digest}")
        for number, start in enumerate(range(0, len(data), _PART_BYTES)):
            key = f"{digest[:10]}-{number:03}"
            content = {key: base64.b64encode(data[start : start + _PART_BYTES]).decode()}
            ref = Ref("ConfigMap", corepy.namespace, WHEELS + key)
            parts[ref] = {"immutable": True, "binaryData": content}
    _run_from(corepy, list(parts), arguments)
    return parts


def _check_size(bundles: Collection[bytes]) -> None:
    if (total := sum(map(len, bundles))) > MAX_BYTES:
        entries = [x for wheel in wheels_in(max(bundles, key=len)).values() for x in wheel.filelist]
        largest = max(entries, key=lambda entry: entry.compress_size).filename.partition("/")[0]
        raise CommandError(
            f"the wheels have {total // 10**6} MB, and at most {MAX_BYTES // 10**6} MB go through "
            f"the API server. The largest file is in {largest}; put the packages in an --image"
        )


def _run_from(corepy: DnsDeployment, parts: list[Ref], arguments: list[str]) -> None:
    pod, container = corepy.pod, corepy.container
    _allow_low_ports(pod, container)
    sources = [{"configMap": {"name": ref.name}} for ref in parts]
    pod["volumes"] += [
        {"name": "corepy-home", "emptyDir": {}},
        {"name": "corepy-wheels", "projected": {"sources": sources}},
    ]
    home = {"name": "corepy-home", "mountPath": HOME}
    # The user's site folder, unlike PYTHONPATH, has its .pth files read.
    variables = [{"name": "PYTHONUSERBASE", "value": HOME}]
    # The image has no bytecode, and its own folders cannot be written.
    variables += [{"name": "PYTHONPYCACHEPREFIX", "value": f"{HOME}/bytecode"}]
    shared = ("image", "imagePullPolicy", "resources", "securityContext")
    unpacking = {key: deepcopy(container[key]) for key in shared if key in container} | {
        "name": UNPACK,
        "command": ["python3", "-c", Path(unpack.__file__).read_text(), *arguments],
        "env": variables,
        "volumeMounts": [home, {"name": "corepy-wheels", "mountPath": _PARTS, "readOnly": True}],
    }
    pod.setdefault("initContainers", []).append(unpacking)
    container["command"] = ["python3", "-Pum", "corepy"]
    container["env"] += deepcopy(variables)
    container["volumeMounts"].append(dict(home))


def _allow_low_ports(pod: Object, container: Object) -> None:
    """CoreDNS's program has a file capability for that, and Python's has none."""
    shared = pod.setdefault("securityContext", {})
    own = container.setdefault("securityContext", {})
    if pod.get("hostNetwork"):  # The node's own sysctl is not a pod's to set.
        own.update(runAsUser=0, runAsNonRoot=False)
        return
    for key in ("runAsUser", "runAsGroup"):
        own.setdefault(key, shared.get(key, _USER))
    name = "net.ipv4.ip_unprivileged_port_start"
    others = [sysctl for sysctl in shared.get("sysctls", []) if sysctl["name"] != name]
    shared["sysctls"] = [*others, {"name": name, "value": "0"}]
