"""Follow a connection from a pod to a container, and name the first thing that is wrong."""

from dataclasses import dataclass, field, replace

from corepy.kube.hosts import canonical
from corepy.kube.model import Pod, Service, ServicePort

from .. import aliases
from ..cause import Cause, blame, listed, not_read
from ..clients import DnsClient
from ..lookup import Explanation, explain_for
from ..pods import readiness
from ..policies import Policies
from ..server import Server
from . import ports, routes
from .urls import WEB, Target


@dataclass
class Connection:
    target: Target
    lookup: Explanation
    causes: list[Cause] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)


async def follow(server: Server, target: Target, client: DnsClient) -> Connection:
    """What could not be checked goes to `server.facts.unchecked`."""
    if canonical(target.host):
        lookup = Explanation(target.host, [])
    elif target.srv:
        lookup = await explain_for(server, f"{target.srv}.{target.host}", "SRV", client)
    else:
        lookup = await explain_for(server, target.host, "A", client)
        if [x.code for x in lookup.causes] == ["wrong-address-family"]:
            other = await explain_for(server, target.host, "AAAA", client)
            lookup = other if other.resolves else lookup
    connection = Connection(target, lookup, list(lookup.causes))
    _Follower(server, client, connection).run()
    return connection


class _Follower:
    def __init__(self, server: Server, client: DnsClient, connection: Connection) -> None:
        self._server, self._facts, self._client = server, server.facts, client
        self._target, self._lookup = connection.target, connection.lookup
        self._causes, self._checked = connection.causes, connection.checked
        self._unchecked = server.facts.unchecked

    def run(self) -> None:
        target, lookup = self._target, self._lookup
        if lookup.answers:
            self._checked.append(f"{lookup.name} has a record")
        if not self._server.knows_objects:
            self._unchecked.append("the port, and all that is behind it")
            return
        is_web = target.scheme in ("", *WEB)
        rules = routes.for_host(self._facts, target.host) if is_web else []
        if lookup.answers or not lookup.steps:
            self._add(self._to_address())
        if rules:  # Its backend is worth knowing of, however the name is to be resolved.
            self._add(self._through_route(rules))

    def _add(self, cause: Cause | None) -> None:
        if cause and cause.code == "not-checked":
            self._unchecked.append(cause.message)
        elif cause:
            # What is only not known must not stand before what is known to be wrong.
            unknown = all(x.code in ("leaves-cluster", "not-checked") for x in self._causes)
            self._causes.insert(0 if unknown else len(self._causes), cause)

    def _to_address(self) -> Cause | None:
        target, (service, endpoint) = self._target, self._service()
        if service is None:
            self._unchecked.append(f"what listens at {target}, which is no Service of the cluster")
            return None if self._lookup.steps else _not_known(target)
        if target.srv:
            port = next(
                (x for x in service.spec.ports if target.srv.startswith(f"_{x.name}.")), None
            )
            return self._through(service, port) if port else None
        if target.port is None:
            self._unchecked.append("the port, for none is written and the scheme has no usual one")
            return self._through(service, None)
        if service.headless or endpoint:
            fault = ports.unmapped_port(self._facts, service, target.host, target.port)
            direct = ServicePort(port=target.port, protocol=target.protocol or "TCP")
            return fault or self._policy_fault(self._ready_pods(service, endpoint), direct)
        fault = ports.wrong_port(self._facts, service, target.host, target.port, target.protocol)
        if fault and target.port_is_default:
            message = f"{target.scheme} means the port {target.port}, and {fault.message}"
            return replace(fault, message=message)
        return fault or self._through(service, ports.port_of(service, target.port, target.protocol))

    def _service(self) -> tuple[Service | None, str]:
        """The one that the answer leads to, and the label of its endpoint if the name has one."""
        step = self._lookup.steps[-1] if self._lookup.steps else None
        service = step.service if step and step.plugin == "kubernetes" else None
        query, seen = step and step.query, set[str]()
        while step and step.cluster and service and service.is_alias and service.key not in seen:
            seen.add(service.key)
            query = step.cluster.query_for(aliases.target_of(service))
            service = step.cluster.service_of(query)
        if service:
            return service, query.endpoint if query else ""
        addresses = {canonical(x.value) for x in self._lookup.answers} | {self._target.host}
        services = self._facts.inventory.services.values()
        return next((x for x in services if addresses & {*x.spec.cluster_ips}), None), ""

    def _through(
        self, service: Service, port: ServicePort | None, direct: bool = True
    ) -> Cause | None:
        facts = self._facts
        if port:
            self._checked.append(f"{service} has the port {port.port}")
            if fault := ports.target_fault(facts, service, service.spec.ports.index(port)):
                return fault
        if not facts.knows("EndpointSlice", service.namespace):
            return not_read(f"the endpoints of {service}, which you may not list", str(service))
        slices = facts.inventory.slices.get(service.key, ())
        ready = {
            x.pod_name or listed(x.addresses) for y in slices for x in y.endpoints or () if x.ready
        }
        if not ready:
            if not (facts.live or service.spec.selector or slices):
                return not_read(f"the endpoints of {service}, which has no selector", str(service))
            return readiness.no_endpoints(facts, service)
        pods = self._ready_pods(service, "")
        if not (facts.live or all(facts.read(x, ("status",), dict) for x in pods)):
            self._checked.append(f"it selects {listed(str(facts.owner_of(x) or x) for x in pods)}")
            self._unchecked.append("whether the pods start and become ready")
        else:
            self._checked.append(f"it has a ready endpoint: {listed(ready)}")
        if port and not direct:
            self._note_target(pods, port)
            self._unchecked.append("NetworkPolicies between the route's controller and its backend")
        return self._policy_fault(pods, port) if port and direct else None

    def _ready_pods(self, service: Service, endpoint: str) -> list[Pod]:
        pods = self._facts.inventory.selected_by(service)
        if endpoint:
            addresses = {x.value for x in self._lookup.answers}
            return [x for x in pods if addresses & {*x.addresses}]
        return [x for x in pods if x.ready or service.spec.publish_not_ready_addresses]

    def _note_target(self, pods: list[Pod], port: ServicePort) -> None:
        number = ports.target_of(port, pods[0] if pods else None)
        if number in ports.declared(pods):
            self._checked.append(f"a container declares the target port {number}")
        self._unchecked.append(f"whether a program listens on {number or 'the target port'}")

    def _policy_fault(self, pods: list[Pod], port: ServicePort) -> Cause | None:
        self._note_target(pods, port)
        client, policies = self._client, Policies(self._facts)
        if not (
            pods and all(self._facts.knows("NetworkPolicy", x.namespace) for x in (client, pods[0]))
        ):
            self._unchecked.append("NetworkPolicies, for they or the pods behind it are not known")
            return None
        found = [policies.between(client, x, ports.target_of(port, x), port.protocol) for x in pods]
        blocking = list(filter(None, found))
        if not blocking:
            self._checked.append(f"no NetworkPolicy is known to keep {client} from it")
        elif len(blocking) < len(pods) or not client.item:
            cause, how = blocking[0], "" if client.item else "; name the client with --from"
            self._unchecked.append(f"NetworkPolicies: in {cause.object}, {cause.message}{how}")
        else:
            return blocking[0]
        return None

    def _through_route(self, rules: list[routes.Rule]) -> Cause | None:
        chosen = routes.for_path(rules, self._target.path)
        if not chosen:
            item, paths = rules[0].item, listed(x.path for x in rules)
            message = f"{item} has this host, but only for the paths {paths}"
            code = (
                "no-route" if all(x.match in ("Exact", "Prefix") for x in rules) else "not-checked"
            )
            return blame(code, item, ("spec", "rules"), message, "use one of them, or add a rule")
        self._checked.append(
            f"{chosen[0].item} has a rule for the host and {chosen[0].path or '/'}"
        )
        for rule in chosen:
            found = routes.backend_of(self._facts, rule) if rule.service else None
            if isinstance(found, Cause):
                return found
            if found is None or found[0].is_alias:
                self._unchecked.append(f"the backend of {rule.item}, which is not in the cluster")
            elif fault := self._through(*found, direct=False):
                return fault
        return None


def _not_known(target: Target) -> Cause:
    message = f"no Service has the cluster IP {target.host}"
    return Cause("leaves-cluster", message, "use the name of a Service", f"Address {target.host}")
