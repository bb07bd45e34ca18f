"""Can corepy run this Corefile in this pod?"""

import os
import posixpath
import re
from pathlib import Path

from corepy import ConfigError, Configuration, Corefile, build_configuration, parse_corefile
from corepy.kube.discovery import DnsDeployment, Mounts
from corepy.plugin.overlay import lay_over

from ...errors import CommandError
from ..overlay import FOLDER, OVERLAY, OWN_COREFILE, PLUGINS_FOLDER, Content
from ..workload import UPDATE_STORE
from .podfiles import PodFiles, pod_files

_PROBED = {"/health": ("health", 8080), "/ready": ("ready", 8181)}
_MISSING_FILE = re.compile(r"(\S+):(\d+): (?:\S+: )?(.+) does not exist here;.*")


def check_command_line(target: DnsDeployment) -> None:
    program = target.container.get("command", ["coredns"])[0]
    if posixpath.basename(program) not in ("coredns", "corepy"):
        raise CommandError(
            f"{target.ref} starts CoreDNS through {program}; make it start it directly"
        )
    flags = target.flags()
    if flags.unknown:
        raise CommandError(f"corepy has no flag {flags.unknown[0]}; remove it from {target.ref}")
    if not flags.port.isdecimal():
        raise CommandError(f"{target.ref} gives -dns.port {flags.port}; write a number there")


def _check_corefile(
    target: DnsDeployment, mounts: Mounts, pod: PodFiles, corefile: Corefile
) -> Configuration:
    """Errors and warnings name files by their paths on this machine."""
    _refuse_foreign_code(corefile, pod)
    port = int(target.flags().port)
    configuration = build_configuration(corefile, pod.corefile, port=port, checking=True)
    for missing in filter(None, map(_MISSING_FILE.fullmatch, configuration.warnings)):
        path = target.absolute(pod.as_in_pod(missing[3]))
        if fix := _fix_for_missing(mounts, path):
            raise ConfigError(missing[1], int(missing[2]), f"the pod has no file {path}", fix)
    _check_probes(target, configuration)
    return configuration


def _fix_for_missing(mounts: Mounts, path: str) -> str | None:
    """None if the pod may have the file all the same, from its image or a Secret."""
    shipped = f"{PLUGINS_FOLDER}/{posixpath.basename(path)}"
    if shipped in mounts.files:
        return f"write {shipped}, which is where --plugin puts it"
    if path.startswith(f"{FOLDER}/") and mounts.surely_lacks(path):
        return "give it with --plugin"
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


def _check_probes(target: DnsDeployment, configuration: Configuration) -> None:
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


def check_content(
    target: DnsDeployment, mounts: Mounts, content: Content, *, has_packages: bool
) -> Configuration:
    """`has_packages`: the image may have packages for plugins that this machine lacks."""
    try:
        return _check(target, mounts, content, content.files)
    except CommandError as error:
        if not (has_packages and "ModuleNotFoundError" in str(error)):
            raise
        missing = str(error).partition(": ")[2].partition(";")[0]
    mounts.readable[PLUGINS_FOLDER] = False
    files = {path: data for path, data in content.files.items() if not path.endswith(".py")}
    configuration = _check(target, mounts, content, files)
    configuration.warnings = [
        *(w for w in configuration.warnings if PLUGINS_FOLDER not in w and "not checked" not in w),
        f"{missing} on this machine, so the plugin files are first tried in the pods. If one "
        "watches the cluster, install its packages here too: only then are its rights granted",
    ]
    return configuration


def _check(
    target: DnsDeployment, mounts: Mounts, content: Content, files: dict[str, bytes]
) -> Configuration:
    mounts.files = {path: data for path, data in mounts.files.items() if path not in content.files}
    mounts.files |= files
    mounts.origins |= dict.fromkeys(files.keys() & {OVERLAY, OWN_COREFILE}, ("", ""))
    mounts.readable[FOLDER] = True
    mounts.environment |= UPDATE_STORE
    name, key = mounts.corefile_origin(target)
    names = {target.flags().conf: f"{name}/{key}"} | content.names

    def overlay_line(match: re.Match[str]) -> str:
        text = content.added_at.get(int(match[1]))
        return "corepy's own line" if text is None else f"--add {text!r}"

    with pod_files(target, mounts) as pod:

        def as_known(message: str) -> str:
            message = pod.as_in_pod(message)
            for path, known in names.items():
                message = message.replace(f"{path}:", f"{known}:")
            return re.sub(rf"{OVERLAY}:(\d+)", overlay_line, message)

        try:
            corefile = parse_corefile(pod.corefile, checking=True)
            if not any(block.keys for block in corefile.blocks):
                fix = "add one, as in .:53 { ... }"
                raise ConfigError(pod.corefile, 1, "there is no server block", fix)
            lay_over(corefile, parse_corefile(pod.root + OVERLAY, checking=True))
            configuration = _check_corefile(target, mounts, pod, corefile)
        except ConfigError as error:
            raise CommandError(f"corepy cannot run this Corefile: {as_known(str(error))}") from None
        # The files are loaded into every block, and most blocks rightly use none of them.
        warnings = [w for w in configuration.warnings if "uses none of the plugins" not in w]
        configuration.warnings = list(map(as_known, warnings + _unused(configuration, pod.root)))
    return configuration


def _unused(configuration: Configuration, root: str) -> list[str]:
    loaded: dict[str, list[str]] = {}
    for name, origin in configuration.blocks[0].origins.items():
        if origin.startswith(root):
            loaded.setdefault(Path(origin).name, []).append(name)
    used = {plugin.name for plugin in configuration.plugins}
    return [
        f"no line uses the plugin in {file}; turn it on with --add {names[0]}"
        for file, names in loaded.items()
        if used.isdisjoint(names)
    ]
