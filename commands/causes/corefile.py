"""Why the Corefile's blocks and plugins give a query no answer."""

import re

from corepy import QueryTrace
from corepy.kube.model import Place
from corepy_plugins.shared.blocks import OtherBlocks, title_of
from corepy_plugins.shared.interfaces import HostNames

from .cause import Cause
from .server import Server, Step

_REASON = re.compile(r"([a-z-]+): (.*)")
"""As the kubernetes plugin gives it: the code of a cause, and its text."""


def place_of(server: Server, step: Step) -> Place | None:
    """Of the plugin that answered, or else of the block."""
    plugin = step.block and step.block.plugin(step.plugin)
    written = plugin.directive if plugin else step.block and step.block.source
    return server.setup.place(written) if written else None


def block_fault(server: Server, step: Step) -> Cause | None:
    """The query goes round, or what would answer it is in a block that it does not meet."""
    if (block := step.block) is None:
        return None
    if step.loops_through:
        message = f"{step.name} is forwarded to {step.loops_through}, which is this server, so it "
        message += "goes round until it fails"
        fix = "forward to another server"
        return Cause("forwarding-loop", message, fix, "Corefile", "forward", place_of(server, step))
    other = OtherBlocks(block).taking(step.rewritten_to) if step.rewritten_to else None
    rewrite = block.plugin("rewrite")
    if other and rewrite and "." not in other.zones and not step.query:
        message = (
            f"{step.name} is rewritten to {step.rewritten_to}, but a rewritten query stays in "
        )
        message += f"its block, and never gets to {title_of(other)}"
        fix = f"add that block's backend for {other.zones.match(step.rewritten_to)} to this one"
        place = server.setup.place(rewrite.directive)
        return Cause("in-other-block", message, fix, "Corefile", "rewrite", place)
    for other in server.configuration.blocks:
        hosts, plugin = other.find(HostNames), other.plugin("hosts")
        if (
            hosts
            and plugin
            and OtherBlocks(other).taking(step.name) is block
            and step.name in hosts.names()
        ):
            message = f"{step.name} goes to {title_of(block)}, and never gets to its hosts entry"
            fix = "move the entry to a hosts in that block, with fallthrough"
            place = server.setup.place(plugin.directive)
            return Cause("in-other-block", message, fix, "Corefile", "hosts", place)
    return None


def plugin_cause(server: Server, step: Step) -> Cause:
    name = f"{step.name}, rewritten to {step.rewritten_to}," if step.rewritten_to else step.name
    if step.forwarded:
        code = "leaves-cluster"
        message = f"{name} is not served from the cluster; it would be forwarded to "
        message += f"{step.upstream}, which explain never asks"
        fix = "ask that upstream, or use the name of a Service"
        if ".svc." in step.name and not step.name.endswith("." + server.domain):
            fix = f"the cluster's domain is {server.domain}: end the name with it, or at .svc"
    else:
        code = "stopped-by-corefile"
        who = f"the {step.plugin} plugin" if step.plugin else "its server block"
        message = f"{who} answers {step.result}" if step.block else "no server block has its zone"
        fix = "narrow its zones, or let it fall through" if step.plugin else "add what serves it"
        if step.plugin in step.notes:
            message, fix = f"{message}: {step.notes[step.plugin]}", "change or remove that"
    return Cause(code, message, fix, "Corefile", step.plugin, place_of(server, step))


def traced_cause(step: Step, trace: QueryTrace) -> Cause:
    hop = step.deciding_hop
    file, _, line = hop.place.rpartition(":") if hop else ("", "", "")
    place, said = Place(file, int(line)) if hop else None, "; ".join(hop.notes) if hop else ""
    name = f"{step.name}, rewritten to {step.rewritten_to}," if step.rewritten_to else step.name
    if step.forwarded and step.result in ("NXDOMAIN", "NODATA"):
        code = "upstream-denies"
        message = f"{name} is not served from the cluster, and {step.upstream} says {step.result}"
        fix = "correct the name, or add it with corepy override"
        if refusal := step.notes.get("ingress"):
            message, fix = f"{message}. {refusal}", "mend that, so that ingress answers the name"
    elif step.forwarded:
        code = "upstream-fails"
        message = f"{name} is not served from the cluster, and asking {step.upstream} "
        message += f"gave {step.result}" + (f": {said}" if said else "")
        fix = "check that upstream and the way to it, or forward to another"
    elif step.plugin == "kubernetes" and (reason := _REASON.fullmatch(said)):
        return Cause(reason[1], reason[2], "-f shows the object at fault", f"Name {step.name}")
    else:
        code = "stopped-by-corefile"
        message = f"the {step.plugin} plugin answers {step.result}" + (f": {said}" if said else "")
        fix = "change or remove that" if said else "narrow its zones, or let it fall through"
        if step.plugin and not hop:
            message, fix = f"{message}, and cache has kept that", "ask again when it has expired"
        elif not step.plugin:
            message = f"no {'plugin answers it' if trace.block else 'server block has its zone'}"
            fix = "add what serves it"
    return Cause(code, message, fix, "Corefile", step.plugin, place)
