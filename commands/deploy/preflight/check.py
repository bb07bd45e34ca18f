"""Can corepy run this Corefile in this pod?"""

import os
import posixpath
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import invalidate_caches
from pathlib import Path
from typing import NamedTuple

from corepy import ConfigError, Configuration, Corefile, build_configuration, parse_corefile
from corepy.kube.discovery import DnsDeployment, Mounts, PodFiles
from corepy.plugin.overlay import lay_over
from corepy_plugins.shared import extras

from ...errors import CommandError
from ..delivery.own import server_requirements
from ..delivery.requirements import for_pods
from ..delivery.unpack import install
from ..delivery.wheels import gather, wheels_in
from ..overlay import FOLDER, OVERLAY, OWN_COREFILE, PLUGINS_FOLDER, Content
from ..variables import Provided
from ..workload import UPDATE_STORE

_FROM_THE_KUBELET = {
    "/etc/resolv.conf": b"nameserver 127.0.0.1\n",
    "/etc/hosts": b"127.0.0.1 localhost\n",
}
_PROBED = {"/health": ("health", 8080), "/ready": ("ready", 8181)}
_MISSING_FILE = re.compile(r"(\S+):(\d+): (?:\S+: )?(.+) does not exist here;.*")


class Checked(NamedTuple):
    configuration: Configuration
    extras: set[str]
    """Those of corepy's extras that the Corefile needs."""
    is_whole: bool
    """False if the plugin files were not loaded, so that their rights are not known."""


@contextmanager
def pod_files(target: DnsDeployment, mounts: Mounts) -> Iterator[PodFiles]:
    mounts.files = _FROM_THE_KUBELET | mounts.files
    with tempfile.TemporaryDirectory() as folder, PodFiles(target, mounts, folder).inside() as pod:
        yield pod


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


async def check_content(
    target: DnsDeployment,
    mounts: Mounts,
    content: Content,
    provided: Provided,
    *,
    requirements: list[str],
    has_image: bool,
    may_run: bool,
) -> Checked:
    """Packages that this machine lacks are borrowed as wheels, unless the user has an image.

    `may_run` is false for plugin files that came from the cluster: those are not run here.
    """
    mounts.files = {path: data for path, data in mounts.files.items() if path not in content.files}
    mounts.files |= content.files | provided.files
    mounts.origins |= dict.fromkeys(content.files.keys() & {OVERLAY, OWN_COREFILE}, ("", ""))
    mounts.readable[FOLDER] = True
    mounts.environment |= UPDATE_STORE | provided.plain
    whole, tried = may_run, set()
    notes: list[str] = []
    with ExitStack() as borrowed:
        while True:
            extras.asked.clear()
            try:
                checking = _check if whole else _check_without_plugins
                configuration = checking(target, mounts, content, provided.secret)
                configuration.warnings += notes
                return Checked(configuration, set(extras.asked), whole)
            except CommandError as error:
                lacks_module = whole and "ModuleNotFoundError" in str(error)
                if not (lacks_module or extras.is_lacking(str(error))):
                    raise
                needs = for_pods(requirements if whole else [], extras.asked, {})
                more = frozenset(needs).difference(server_requirements((), {}))
                if more and more not in tried and not has_image:
                    tried.add(more)
                    if await _borrow(more, borrowed):
                        continue
                    tried.clear()
                # With its packages at hand and still lacking, it would fail in the pods too.
                if not lacks_module or tried or not (requirements or has_image):
                    hint = "; for the pods, name it in the file's script block" * lacks_module
                    raise CommandError(f"{error}{hint}") from None
                whole, missing = False, str(error).partition(": ")[2].partition(";")[0]
                notes.append(
                    f"{missing} on this machine, so the plugin files are first tried in the pods. "
                    "If one watches the cluster, install its packages here too: only then are its "
                    "rights granted"
                )


async def _borrow(requirements: frozenset[str], exits: ExitStack) -> bool:
    """Make these packages importable for a while, if there are wheels for this machine."""
    try:
        bundle = await gather(requirements, None)
    except CommandError:
        return False
    folder = exits.enter_context(tempfile.TemporaryDirectory())
    for wheel in wheels_in(bundle).values():
        install(wheel, folder)
    sys.path.append(folder)
    exits.callback(sys.path.remove, folder)
    invalidate_caches()
    return True


def _check_without_plugins(
    target: DnsDeployment, mounts: Mounts, content: Content, secrets: dict[str, str]
) -> Configuration:
    scripts = {path: data for path, data in content.files.items() if path.endswith(".py")}
    mounts.files = {path: data for path, data in mounts.files.items() if path not in scripts}
    mounts.readable[PLUGINS_FOLDER] = False
    configuration = _check(target, mounts, content, secrets)
    for warning in configuration.warnings:
        unchecked = re.fullmatch(r"(.*): (\S+): not checked;.*", warning)
        if unchecked and not any(unchecked[2].encode() in data for data in scripts.values()):
            cause = f"unknown directive {unchecked[2]!r}; no plugin file has that word"
            raise CommandError(f"corepy cannot run this Corefile: {unchecked[1]}: {cause}")
    configuration.warnings = [
        w for w in configuration.warnings if PLUGINS_FOLDER not in w and "not checked" not in w
    ]
    return configuration


def _check(
    target: DnsDeployment, mounts: Mounts, content: Content, secrets: dict[str, str]
) -> Configuration:
    name, key = mounts.corefile_origin(target)
    names = {target.flags().conf: f"{name}/{key}"} | content.names

    def overlay_line(match: re.Match[str]) -> str:
        return content.added_at.get(int(match[1]), "corepy's own line")

    with pod_files(target, mounts) as pod:
        os.environ.update(secrets)  # as they are, though one may look like a path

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
