"""Can corepy run this Corefile in this pod?"""

import os
import posixpath
import re

from corepy import ConfigError, Configuration, Corefile, build_configuration

from .errors import DeployError
from .mounts import Mounts
from .podfiles import PodFiles
from .settings import PLUGINS_FOLDER
from .target import Target

_PROBED = {"/health": ("health", 8080), "/ready": ("ready", 8181)}
_MISSING_FILE = re.compile(r"(\S+):(\d+): (?:\S+: )?(.+) does not exist here;.*")


def check_command_line(target: Target) -> None:
    program = target.container.get("command", ["coredns"])[0]
    if posixpath.basename(program) not in ("coredns", "corepy"):
        raise DeployError(
            f"{target.ref} starts CoreDNS through {program}; make it start it directly"
        )
    flags = target.flags()
    if flags.unknown:
        raise DeployError(f"corepy has no flag {flags.unknown[0]}; remove it from {target.ref}")
    if not flags.port.isdecimal():
        raise DeployError(f"{target.ref} gives -dns.port {flags.port}; write a number there")


def check_corefile(
    target: Target, mounts: Mounts, pod: PodFiles, corefile: Corefile
) -> Configuration:
    """Errors and warnings name files by their paths on this machine."""
    refuse_empty(corefile, pod)
    _refuse_foreign_code(corefile, pod)
    port = int(target.flags().port)
    configuration = build_configuration(corefile, pod.corefile, port=port, checking=True)
    for missing in filter(None, map(_MISSING_FILE.fullmatch, configuration.warnings)):
        path = target.absolute(pod.as_in_pod(missing[3]))
        if fix := _fix_for_missing(mounts, path):
            raise ConfigError(missing[1], int(missing[2]), f"the pod has no file {path}", fix)
    _check_probes(target, configuration)
    return configuration


def refuse_empty(corefile: Corefile, pod: PodFiles) -> None:
    if not any(block.keys for block in corefile.blocks):
        raise ConfigError(
            pod.corefile, 1, "there is no server block", "add one, as in .:53 { ... }"
        )


def _fix_for_missing(mounts: Mounts, path: str) -> str | None:
    """None if the pod may have the file all the same, from its image or a Secret."""
    shipped = f"{PLUGINS_FOLDER}/{posixpath.basename(path)}"
    if shipped in mounts.files:
        return f"write {shipped}, which is where --plugin puts it"
    if mounts.surely_lacks(path):
        return "add it to the ConfigMap that is mounted there, and to the volume's items"
    return None


def _refuse_foreign_code(corefile: Corefile, pod: PodFiles) -> None:
    """A check runs plugin files on this machine, so it takes only those that the user named."""
    for use in (d for block in corefile.blocks for d in block.directives if d.name == "python"):
        for pattern in use.args:
            path = os.path.normpath(posixpath.join(posixpath.dirname(pod.corefile), pattern))
            if posixpath.dirname(path) != pod.root + PLUGINS_FOLDER:
                raise use.error(f"{pattern} is not shipped", "give it with --plugin")


def _check_probes(target: Target, configuration: Configuration) -> None:
    """Without its endpoint a pod is never ready, or is killed a minute after a good rollout."""
    ports = {port.get("name"): port["containerPort"] for port in target.container.get("ports", [])}
    for kind in ("livenessProbe", "readinessProbe", "startupProbe"):
        probe = target.container.get(kind, {}).get("httpGet", {})
        if probe.get("path") not in _PROBED:
            continue
        name, default = _PROBED[probe["path"]]
        port = ports.get(probe["port"], probe["port"])
        plugins = [plugin for plugin in configuration.plugins if plugin.name == name]
        uses = [use for plugin in plugins for use in plugin.directive.occurrences]
        if port not in {use.address(0, ("", default))[1] for use in uses}:
            cause = f"nothing answers the pod's {kind} at {probe['path']} on port {port}"
            raise ConfigError(str(configuration.path), 0, cause, f"add the line: {name} :{port}")
