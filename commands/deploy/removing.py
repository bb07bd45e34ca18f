"""Work out an uninstall, from the backup and from whatever an install got as far as."""

from corepy import COREDNS_ORDER, ConfigError, Corefile, Directive, parse_corefile

from .backup import Backup
from .cluster import Cluster
from .corefile import without_added_lines, without_directives
from .mounts import read_mounts
from .plan import Plan
from .podfiles import PodFiles, pod_files
from .settings import restored, with_settings
from .state import State, Text, read_state, saved_target
from .target import Target

_OWN_OPTIONS = {"kubernetes": ("explain", "manifests", "manifests_namespace")}
"""What corepy has added to CoreDNS's plugins."""


async def plan_uninstall(cluster: Cluster, backup: Backup) -> Plan:
    target = await saved_target(cluster, backup)
    before = await read_state(cluster, backup, target)
    settings, corefile, warnings = {}, None, []
    if target:
        settings = restored(before.settings, backup.settings)
        target = with_settings(target, settings)
    else:
        warnings.append(f"the Deployment {backup.deployment} is gone, and is not made again")
    if before.corefile:
        text, notes = await _for_coredns(cluster, target, before.corefile, backup.corefile)
        corefile = before.corefile._replace(text=text, replaced=False)
        warnings += notes
    else:
        warnings.append(f"the Corefile in {backup.config_map} is gone. It was:\n{backup.corefile}")
    return Plan(backup, target, before, State(settings, corefile), warnings)


async def _for_coredns(
    cluster: Cluster, target: Target | None, current: Text, original: str
) -> tuple[str, list[str]]:
    """The Corefile to go back to, and warnings. Edits made since install stay if they can."""
    text = original if current.replaced else without_added_lines(current.text)
    if target is None:
        return text, []
    warnings: list[str] = []
    with pod_files(target, await read_mounts(cluster, target)) as pod:
        try:
            if text != original:
                text, warnings = _without_own_lines(pod, text)
            imported = [use for use in _unknown(_parse(pod, text)) if use.file != pod.corefile]
            warnings += [
                str(use.error("CoreDNS does not have this", "remove it")) for use in imported
            ]
        except ConfigError as error:
            if error.file != pod.corefile:
                warnings.append(str(error))
            elif text != original:
                text = original
                warnings = [
                    "the Corefile was edited since install, and CoreDNS cannot run it "
                    f"({error.cause}); the saved one takes its place. The edits are in the change "
                    "shown above"
                ]
        return text, [pod.as_in_pod(warning) for warning in warnings]


def _without_own_lines(pod: PodFiles, text: str) -> tuple[str, list[str]]:
    corefile = _parse(pod, text)
    # The parser lets this mistake pass, but the lines after it have become one directive's options.
    if any(w.startswith(f"{pod.corefile}:") and "never closed" in w for w in corefile.warnings):
        raise ConfigError(pod.corefile, 0, "a { is never closed")
    own = [use for use in _unknown(corefile) if use.file == pod.corefile]
    lines = dict.fromkeys(" ".join([use.name, *use.args]) for use in own)
    notes = [f"CoreDNS cannot run this line of the Corefile, so it goes: {line}" for line in lines]
    return without_directives(text, own), notes


def _parse(pod: PodFiles, text: str) -> Corefile:
    return parse_corefile(pod.corefile, pod.moved(text), checking=True)


def _unknown(corefile: Corefile) -> list[Directive]:
    uses = (use for block in corefile.blocks for use in block.directives)
    return [directive for use in uses for directive in _unknown_to_coredns(use)]


def _unknown_to_coredns(use: Directive) -> list[Directive]:
    if use.name not in COREDNS_ORDER:
        return [use]
    return [option for option in use.options if option.name in _OWN_OPTIONS.get(use.name, ())]
