"""Walk the search path as a pod would, and say why it ends as it does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from corepy import TYPES, Record, normalize_name
from corepy.kube.model import Service
from corepy_plugins.shared.public_names import has_public_ending

from ..sources.facts import Facts
from ..sources.inputs import Inputs
from . import aliases, corefile, outside_names, resolvers
from .cause import Cause, listed, not_read
from .clients import DnsClient
from .intent import cluster_reading, most_likely
from .names import causes_for
from .pods import hostnames, readiness, selectors
from .policies import Policies
from .server import Server, Step, open_server

_OF_ABSENCE = ("no-such-namespace", "no-such-service", "selector-matches-nothing")


@dataclass
class Explanation:
    name: str
    """The whole name that resolves, or that the causes are about."""
    steps: list[Step]
    answers: list[Record] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def resolves(self) -> bool:
        return not self.causes


async def explain_for(server: Server, name: str, type: str, client: DnsClient) -> Explanation:
    """As `explain`, but the query must first get from the client to the server."""
    if local := _from_hosts_file(client, name, type, server.domain):
        return local
    if client.other_resolver:
        return await _from_other_resolver(server, name, type, client)
    result = await explain(server, name, type, client)
    await _add_outside_names(server, name, result)
    if servers := client.unknown_resolvers:
        server.facts.unchecked.append(f"{listed(servers)}, of dnsConfig, is taken for cluster DNS")
    elif blocked := Policies(server.facts).blocking(client):
        cause = blocked.cause([client])
        if client.item and not cause.mild:
            result.causes, result.answers = [cause, *result.causes], []
            result.notes.append("The steps show what the server would answer if it were reached.")
        else:
            where = f"{cause.object} ({cause.place})" if cause.place else cause.object
            result.notes.append(
                f"{cause.code}: in {where}, {cause.message}. To fix it, {cause.fix}."
            )
    return result


async def _add_outside_names(server: Server, name: str, result: Explanation) -> None:
    step = next((x for x in result.steps if x.name == name.removesuffix(".") + "."), None)
    if step is None:
        return
    if step.forwarded and not step.trace and outside_names.is_node(server.facts, step.name[:-1]):
        result.name, result.causes = step.name, causes_of(server, step)
        result.notes = ["It is a node's name. In kind and k3d, the upstream knows those."]
    elif cause := await outside_names.unserved_claim(server, step):
        if isinstance(cause, str):
            result.notes.append(cause + ".")
        elif result.resolves:
            result.notes.append(f"{cause.code}: {cause.message}. To fix it, {cause.fix}.")
        elif result.name == step.name:
            result.causes.append(cause)
        else:
            result.name, result.causes = step.name, [*causes_of(server, step), cause]


async def walk(server: Server, name: str, type: str, client: DnsClient) -> list[Step]:
    """The steps up to the first that has an answer."""
    steps = []
    name = name if server.has_search_path else name.removesuffix(".") + "."
    for candidate in client.search_path(name, server.domain):
        steps.append(step := await server.ask(candidate, type, client))
        if step.answers:
            break
    return steps


async def explain(server: Server, name: str, type: str, client: DnsClient) -> Explanation:
    """`name` is in lower case, and ends with a dot only if the search path is not to be used."""
    steps = await walk(server, name, type, client)
    if steps[-1].answers:
        result = await _answered(server, steps, client)
        if type == "A" and result.resolves:
            musl = await resolvers.aaaa_fault(server, steps[-1], client)
            result.causes += filter(None, [musl, resolvers.ndots_fault(name, steps[-1], client)])
    elif whole := await _with_search_path(server, name, steps, client):
        result = Explanation(name, steps, causes=[resolvers.search_skipped(name, whole)])
    else:
        result = _unanswered(server, name, steps, client)
    unshown = (
        x
        for x in steps
        if not (x.trace and x.name == result.name and x.trace.answered_by != "cache")
    )
    said = (f"{plugin}: {note}" for step in unshown for plugin, note in step.notes.items())
    told = " ".join(cause.message for cause in result.causes)
    result.notes += [x for x in dict.fromkeys(said) if x.partition(": ")[2] not in told]
    return result


async def _with_search_path(server: Server, name: str, steps: list[Step], client: DnsClient) -> str:
    """The Service that a name with a final dot would be without it."""
    if not (name.endswith(".") and name != "." and server.has_search_path) or steps[0].notes:
        return ""
    for candidate in client.search_path(name[:-1], server.domain):
        cluster = server.cluster_of(candidate) if candidate != name else None
        if cluster and cluster.service_of(cluster.query_for(candidate)):
            return candidate if (await server.ask(candidate, steps[0].type, client)).answers else ""
    return ""


def _from_hosts_file(client: DnsClient, name: str, type: str, domain: str) -> Explanation | None:
    found = [x for x in client.in_hosts_file(name, domain) if type == ("AAAA" if ":" in x else "A")]
    if not found:
        return None
    answers = [Record.of_address(f"{name}.", 0, address) for address in found]
    return Explanation(
        f"{name}.", [Step(f"{name}.", type, "NOERROR", answers, "/etc/hosts")], answers
    )


async def _from_other_resolver(
    server: Server, name: str, type: str, client: DnsClient
) -> Explanation:
    upstream = client.other_resolver
    steps = [Step(x, type, upstream=upstream) for x in client.search_path(name, server.domain)]
    usual = await explain(server, name, type, DnsClient(server.facts, client.namespace))
    in_cluster = server.cluster_of(usual.name) and not usual.name.endswith(".arpa.")
    if client.unknown_resolvers or not (in_cluster or usual.resolves):
        asked = " and ".join([upstream, *client.unknown_resolvers])
        message = f"{client} asks {asked}, which explain never does"
        cause = Cause("leaves-cluster", message, "ask from the node", str(client))
    elif in_cluster:
        return Explanation(usual.name, steps, causes=[client.policy_fault(name), *usual.causes])
    else:
        message = f"the cluster's DNS answers {name}, but {client} asks {upstream} instead"
        cause = Cause("leaves-cluster", message, client.policy_fault(name).fix, str(client))
    return Explanation(name.removesuffix(".") + ".", steps, causes=[cause])


def _unanswered(server: Server, name: str, steps: list[Step], client: DnsClient) -> Explanation:
    meant = most_likely(server, name, steps)
    result = Explanation(meant.name, steps, causes=causes_of(server, meant))
    left = next((step for step in steps if step.forwarded), None)
    if left and left.trace and meant is not left:
        if left.result not in ("NXDOMAIN", "NODATA"):
            note = f"{left.name} gets {left.result} from {left.upstream}. A client reports that, "
            result.notes.append(note + f"and it hides the {meant.result}.")
    elif left and meant.result == "NXDOMAIN" and not left.trace:
        note = f"{left.name} leaves the cluster for {left.upstream}. "
        if has_public_ending(name) and not name.endswith(server.domain.removesuffix(".")):
            note += "It has the form of a public name too, and that upstream may know it. "
        note += "If that upstream answers SERVFAIL or times out, the client reports that, "
        result.notes.append(note + "and it hides the NXDOMAIN.")
    elif meant is left and (other := cluster_reading(server, name, steps)):
        for cause in causes_of(server, other)[-1:]:
            result.notes.append(
                f"If {name} is meant as a cluster name, {cause.message}: {cause.fix}"
            )
    usual = DnsClient(server.facts, client.namespace).search_path(name, server.domain)
    tried = {step.name for step in steps}
    for candidate in (x for x in usual if x not in tried):
        cluster = server.cluster_of(candidate)
        if cluster and (found := cluster.records.lookup(candidate, meant.type)) and found.records:
            result.name, result.causes = candidate, [client.search_fault(candidate)]
            break
    return result


async def _answered(server: Server, steps: list[Step], client: DnsClient) -> Explanation:
    step = steps[-1]
    result = Explanation(step.name, steps, answers=step.answers)
    last, cluster, query, service = step.answers[-1], step.cluster, step.query, step.service
    if last.type != "CNAME" or step.type in ("CNAME", "ANY"):
        if query and service:
            result.notes += _warnings(server.facts, service, query.endpoint)
    elif (
        cluster and service and service.is_alias and (fault := aliases.form_fault(cluster, service))
    ):
        result.causes = [fault]
    else:
        # The server could not complete the CNAME by itself.
        target = await server.ask(last.target or ".", step.type, client)
        if target.upstream and not target.trace:
            note = f"{target.name} would be forwarded to {target.upstream}, which is never asked"
            server.facts.unchecked.append(note)
        elif not target.answers or target.answers[-1].type == "CNAME":
            result.causes = _unfinished(server, step, target)
    return result


def _warnings(facts: Facts, service: Service, endpoint: str) -> list[str]:
    """The name resolves, but perhaps not as its user expects."""
    causes = [readiness.start_deadlock(facts, service)]
    if selectors.selects_nothing(facts, service):
        causes.append(selectors.selector_fault(facts, service))
    if len(sharers := hostnames.by_hostname(facts, service).get(endpoint, [])) > 1:
        causes.append(hostnames.shared_hostname(facts, sharers, service))
    return [f"{x.code}: {x.message}. To fix it, {x.fix}." for x in causes if x]


def _unfinished(server: Server, step: Step, target: Step) -> list[Cause]:
    if target.not_run or target.plugin in target.notes or not server.knows_objects:
        return causes_of(server, target)
    message = f"{step.name} is an alias of {target.name}, for which the server has no "
    message += f"{step.type} record"
    own = Cause("external-name-dangles", message, "name a host that exists", f"Name {target.name}")
    return [own, *(causes_for(target.cluster, *target.seen_as) if target.cluster else ())]


def causes_of(server: Server, step: Step) -> list[Cause]:
    """For a step with no answer. What was not run comes first, for it may undo the rest."""
    not_run = list(dict.fromkeys(step.not_run))
    if (kinds := server.facts.unwatched) and not (server.cluster_of(step.name) or step.trace):
        message = f"the answer may rest on {listed(kinds)}, which were not read"
        not_run.append(not_read(message, "Corefile"))
    if fault := corefile.block_fault(server, step):
        return [*not_run, fault]
    overruled = step.plugin in step.notes and not step.forwarded
    cluster = step.cluster if server.knows_objects and not overruled else None
    if cluster and (causes := causes_for(cluster, *step.seen_as)):
        if server.facts.incomplete and causes[0].code in _OF_ABSENCE:
            message = "some of the manifests could not be read, and they may hold what is missing"
            not_run.append(Cause("not-checked", message, "correct them", "Manifests"))
        return not_run + causes
    if step.trace:
        return [corefile.traced_cause(step, step.trace)]
    if not_run and not step.forwarded and step.plugin in ("", *(x.field for x in not_run)):
        return not_run
    return [*not_run, corefile.plugin_cause(server, step)]


async def explain_names(
    questions: Sequence[tuple[str, str, str]], inputs: Inputs
) -> list[list[Cause]]:
    """The causes for each name, type and asking namespace. Raises ConfigError and ApiError.

    There are none for a name that resolves or is not valid. These queries did reach the server,
    so no NetworkPolicy is blamed.
    """
    hints = {x for name, _, home in questions for x in (home, *name.split(".")[1:4])}
    found: list[list[Cause]] = []
    async with open_server(inputs, sorted(hints)) as server:
        for name, type, home in questions:
            try:
                whole, _ = normalize_name(name), TYPES[type]
            except (KeyError, ValueError):
                found.append([])
                continue
            client = DnsClient(server.facts, home or server.facts.namespace)
            asked = whole if name.endswith(".") or whole == "." else whole[:-1]
            found.append((await explain(server, asked, type, client)).causes)
    return found
