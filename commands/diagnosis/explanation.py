"""Walk the search path as a pod would, and say why it ends as it does."""

from dataclasses import dataclass, field

from corepy import Record, normalize_name
from corepy.kube.model import Service
from corepy_plugins.kubernetes import names

from . import aliases, hostnames, readiness, selection
from .cause import Cause
from .facts import Facts
from .intent import most_likely
from .server import Server, Step
from .zone import causes_for

NDOTS = 5


@dataclass
class Explanation:
    name: str
    """The whole name that resolves, or that the causes are about."""
    steps: list[Step]
    resolves: bool = False
    answers: list[Record] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def explain(server: Server, name: str, type: str) -> Explanation:
    """`name` is in lower case, and ends with a dot only if the search path is not to be used."""
    steps = []
    for candidate in search_path(name, server.facts.namespace, server.domain):
        steps.append(step := await server.ask(candidate, type))
        if step.answers:
            return _answered(server, steps)
    meant = most_likely(name, steps, server.domain)
    result = Explanation(meant.name, steps, causes=_causes(server, meant))
    left = next((step for step in steps if step.forwarded), None)
    if left and meant.result == "NXDOMAIN":
        note = f"{left.name} leaves the cluster for {left.upstream}. If that upstream answers "
        note += "SERVFAIL or times out, the client reports that, and it hides the NXDOMAIN."
        result.notes.append(note)
    return result


def search_path(name: str, namespace: str, domain: str) -> list[str]:
    """The names that a resolver tries, in order, with the kubelet's resolv.conf."""
    if name.endswith("."):
        return [name]
    searched = [names.under(x, domain) for x in (f"{name}.{namespace}.svc", f"{name}.svc", name)]
    tried = [f"{name}.", *searched] if name.count(".") >= NDOTS else [*searched, f"{name}."]
    return [normalize_name(x) for x in dict.fromkeys(tried) if names.fits(x)]


def _answered(server: Server, steps: list[Step]) -> Explanation:
    step = steps[-1]
    result = Explanation(step.name, steps, answers=step.answers)
    last, scene = step.answers[-1], step.scene
    query = scene.query_for(step.seen_as[0]) if scene else None
    service = scene.service_of(query) if scene else None
    if last.type != "CNAME" or step.type in ("CNAME", "ANY"):
        if query and service:
            result.notes += _warnings(server.facts, service, query.endpoint)
    elif scene and service and service.is_alias and (fault := aliases.form_fault(scene, service)):
        result.causes = [fault]
    elif step.upstream:
        note = f"{last.target} would be forwarded to {step.upstream}, which is never asked"
        server.facts.unchecked.append(note)
    else:
        result.causes = _unfinished(server, step)
    result.resolves = not result.causes
    return result


def _warnings(facts: Facts, service: Service, endpoint: str) -> list[str]:
    """The name resolves, but perhaps not as its user expects."""
    causes = [readiness.start_deadlock(facts, service)]
    if selection.selects_nothing(facts, service):
        causes.append(selection.selector_fault(facts, service))
    if len(sharers := hostnames.by_hostname(facts, service).get(endpoint, [])) > 1:
        causes.append(hostnames.shared_hostname(facts, sharers, service))
    return [f"{x.code}: {x.message}. To fix it, {x.fix}." for x in causes if x]


def _unfinished(server: Server, step: Step) -> list[Cause]:
    """The answer is a CNAME that the server could not complete by itself."""
    target = step.answers[-1].target or ""
    message = f"{step.name} is an alias of {target}, for which the server has no {step.type} record"
    own = Cause("external-name-dangles", message, "name a host that exists", f"Name {target}")
    return [own, *(x for scene in server.scenes[:1] for x in causes_for(scene, target, step.type))]


def _causes(server: Server, step: Step) -> list[Cause]:
    if step.scene and (causes := causes_for(step.scene, *step.seen_as)):
        return causes
    plugin = step.block and step.block.plugin(step.plugin)
    written = plugin.directive if plugin else step.block and step.block.source
    place = server.setup.place(written) if written else None
    if step.forwarded:
        code = "leaves-cluster"
        message = f"{step.name} is not served from the cluster; it would be forwarded to "
        message += f"{step.upstream}, which explain never asks"
        fix = "ask that upstream, or use the name of a Service"
        if ".svc." in step.name and not step.name.endswith("." + server.domain):
            fix = f"the cluster's domain is {server.domain}: end the name with it, or at .svc"
    elif any(step.block and source is step.block.source for source, _ in server.setup.skipped):
        code, message = "not-checked", f"a part of the Corefile that was not run gets {step.name}"
        fix = "ask the running server"
    else:
        code = "stopped-by-corefile"
        who = f"the {step.plugin} plugin" if step.plugin else "its server block"
        message = f"{who} answers {step.result}" if step.block else "no server block has its zone"
        fix = "narrow its zones, or let it fall through" if step.plugin else "add what serves it"
    return [Cause(code, message, fix, "Corefile", step.plugin, place)]
