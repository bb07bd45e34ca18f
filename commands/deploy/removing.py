"""Work out an uninstall, from the backup and from whatever an install got as far as."""

from corepy import COREDNS_ORDER, ConfigError, Directive, parse_corefile

from .access import BINDING, ROLE
from .backup import BACKUP, Backup
from .cluster import Cluster, Ref
from .corefile import without_added_lines
from .mounts import read_mounts
from .plan import Plan
from .settings import PLUGINS, read_settings, restored, with_settings
from .stage import staged
from .state import State, Text, read_added, read_corefile
from .target import Target

_OWN_OPTIONS = {"kubernetes": ("explain", "manifests")}
"""What corepy has added to CoreDNS's plugins."""


async def saved_target(cluster: Cluster, backup: Backup) -> Target | None:
    deployment = await cluster.get(Ref("Deployment", backup.namespace, backup.deployment))
    return Target(deployment, backup.container) if deployment else None


async def read_state(cluster: Cluster, backup: Backup, target: Target | None) -> State:
    corefile = Ref("ConfigMap", backup.namespace, backup.config_map)
    plugins = Ref("ConfigMap", backup.namespace, PLUGINS)
    return State(
        read_settings(target) if target else {},
        await read_corefile(cluster, corefile, backup.key),
        await read_added(cluster, BACKUP, plugins, ROLE, BINDING),
    )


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
    return Plan(target, before, State(settings, corefile), warnings)


async def _for_coredns(
    cluster: Cluster, target: Target | None, current: Text, original: str
) -> tuple[str, list[str]]:
    """The Corefile to go back to, and warnings. Edits made since install stay if they can."""
    text = original if current.replaced else without_added_lines(current.text)
    if target is None:
        return text, []
    with staged(target, await read_mounts(cluster, target)) as stage:

        def faults(candidate: str) -> list[ConfigError]:
            return _faults(stage.corefile, stage.moved(candidate))

        warnings = []
        own = [fault for fault in faults(text) if fault.file == stage.corefile]
        if own and text != original:
            text = original
            warnings.append(
                f"the Corefile was edited since install, and CoreDNS cannot run it ({own[0].cause})"
                "; the saved one takes its place. The edits are in the change shown above"
            )
        warnings += [str(fault) for fault in faults(text) if fault.file != stage.corefile]
        return text, [stage.as_in_pod(warning) for warning in warnings]


def _faults(path: str, text: str) -> list[ConfigError]:
    try:
        blocks = parse_corefile(path, text, checking=True).blocks
    except ConfigError as error:
        return [error]
    return [
        directive.error("CoreDNS does not have this", "remove it")
        for block in blocks
        for use in block.directives
        for directive in _unknown_to_coredns(use)
    ]


def _unknown_to_coredns(use: Directive) -> list[Directive]:
    if use.name not in COREDNS_ORDER:
        return [use]
    return [option for option in use.options if option.name in _OWN_OPTIONS.get(use.name, ())]
