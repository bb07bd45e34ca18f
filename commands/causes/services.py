"""Why a Service that is served has no record for a question."""

from collections.abc import Iterator

from corepy import nearest
from corepy.kube.model import Object, Other, Service
from corepy_plugins.kubernetes import addresses
from corepy_plugins.kubernetes.catalog import ignore
from corepy_plugins.kubernetes.names import Query

from ..sources.facts import Facts
from ..sources.similar import is_typo
from .cause import Cause, blame, listed
from .pods import readiness
from .pods.endpoints import endpoint_causes
from .zone import ClusterZone, hidden_endpoints

_PORTS = ("spec", "ports")
_BUILT_BY_CLIENTS = ("etcd-", "kerberos", "ldap", "minecraft", "mongodb", "sip", "xmpp-")
"""Clients put these port names in front of a host by themselves."""


def service_causes(
    cluster: ClusterZone, service: Service, query: Query, type: str
) -> Iterator[Cause]:
    """For any Service but an ExternalName."""
    catalog, served = cluster.catalog, cluster.catalog.store.services.entries[service.key]
    hosts = list(served.cluster_ips)
    by_endpoints = service.headless or query.endpoint
    if by_endpoints or cluster.options.ignore_empty_service:
        if cause := _endpoints_unseen(cluster, service):
            yield cause
            return
        found = catalog.endpoint_targets(served, Query(endpoint=query.endpoint), ignore)
        hosts = [target.host for target in found] if by_endpoints or not found else hosts
        if not found and query.endpoint:
            yield from endpoint_causes(cluster, service, query.endpoint)
        elif not found:
            yield readiness.no_endpoints(cluster.facts, service)
        if not found and not by_endpoints:
            message = "a Service with no ready endpoint is denied"
            yield cluster.blame_option("empty-service-ignored", "ignore", message, "remove it")
    if (query.port or type == "SRV") and (cause := _port_fault(cluster, service, query)):
        yield cause
    elif hosts and query.topology:
        message = f"no ready endpoint of a headless {service.name} is in zone {query.topology}"
        yield blame("no-ready-endpoints", service, (), message, "ask with prefer in place of pin")
    elif hosts and (cause := _family_fault(service, hosts, type)):
        yield cause


def _endpoints_unseen(cluster: ClusterZone, service: Service) -> Cause | None:
    if not cluster.options.endpoints:
        return hidden_endpoints(cluster)
    if not cluster.facts.knows("EndpointSlice", service.namespace):
        message = f"the answer rests on the EndpointSlices of {service.name}, which were not read"
        return blame("not-checked", service, (), message, "ask for the right to list them")
    labels, slices = cluster.options.labels, cluster.inventory.slices.get(service.key, ())
    if slices and not any(labels.matches(part.metadata.labels) for part in slices):
        message = f"the Corefile serves only objects with the labels {labels.text}, "
        message += f"and the EndpointSlices of {service.name} lack them"
        return blame("hidden-by-labels", slices[0], ("metadata", "labels"), message, "label them")
    return None


def _port_fault(cluster: ClusterZone, service: Service, query: Query) -> Cause | None:
    ports = service.spec.ports
    if not ports:
        message = f"{service.name} has no ports, so it has no SRV records; its A records do exist"
        return blame("no-such-port", service, _PORTS, message, "add a port, with a name")
    known = {f"_{x.name}._{x.protocol.lower()}": at for at, x in enumerate(ports) if x.name}
    asked = f"_{query.port}._{query.protocol}"
    if not query.port or asked in known:
        check = target_port_fault if service.spec.selector else slice_port_fault
        faults = (check(cluster.facts, service, at) for at in range(len(ports) * service.headless))
        wanted = (x for at, x in enumerate(faults) if not query.port or at == known[asked])
        return next(filter(None, wanted), None)
    if same := next((x for x in ports if x.name == query.port), None):
        message = f"the port {same.name} of {service.name} is {same.protocol}, "
        message += f"not {query.protocol.upper()}"
        fix = f"ask for _{same.name}._{same.protocol.lower()}.{service.name}"
        return blame(
            "no-such-port", service, (*_PORTS, ports.index(same), "protocol"), message, fix
        )
    message = f"{service.name} has no port named {query.port}; "
    message += f"it has {listed(known)}" if known else "its port has no name"
    near = nearest(query.port, [port.name for port in ports])
    fix = f"did you mean {near}?" if near else f"name a port {query.port}"
    if query.port.startswith(_BUILT_BY_CLIENTS):
        port = next((x for x in ports if x.name == near or query.port in x.name), ports[0])
        which = f"the port {port.name or port.port}" if near or len(ports) == 1 else "its port"
        fix = f"rename {which} to {query.port}, for the client cannot ask for another name"
    return blame("no-such-port", service, _PORTS, message, fix)


def slice_port_fault(facts: Facts, service: Service, index: int) -> Cause | None:
    """For a Service without a selector, whose ports meet those of its slices by name."""
    port, slices = service.spec.ports[index], facts.inventory.slices.get(service.key, [])
    held = [x for part in slices if part.endpoints for x in part.ports or ()]
    if not held or any(x.name == port.name for x in held):
        return None
    item: Object = slices[0]
    path = ("ports",)
    if item.origin is None and not facts.live:  # It was derived from Endpoints.
        written = (x for x in facts.of_kind("Endpoints") if x.key == service.key)
        item, path = next(written, service), ("subsets",)
    wanted = f"is named {port.name}" if port.name else "has no name"
    message = f"the port {port.port} of Service {service.name} {wanted}, and no port of its "
    message += "endpoints does, so it " + (
        "has no SRV record" if service.headless else "leads nowhere"
    )
    fix = f"set name: {port.name} on the port here" if port.name else "remove the port's name here"
    return blame("no-such-port", item, path, message, fix, mild=service.headless)


def target_port_fault(facts: Facts, service: Service, index: int) -> Cause | None:
    """The port's targetPort is a name that none of the pods has."""
    port, pods = service.spec.ports[index], facts.inventory.selected_by(service)
    target = port.target_port
    if not (pods and target and isinstance(target, str)):
        return None
    # An operator's workload, such as a Rollout, has pods that are not derived.
    members = (x.item for x in facts.labelled(service.namespace).having(service.spec.selector))
    specs = [x.template.spec for x in members if isinstance(x, Other) and x.template]
    specs += (pod.spec for pod in pods)
    numbers = {spec.port_number(target, port.protocol) for spec in specs}
    if any(numbers):
        return None
    names = [x.name for pod in pods for x in pod.spec.ports if x.name]
    message = f"targetPort is {target}, but no pod of {service.name} has a {port.protocol} "
    message += "container port of that name" + (f"; they have {listed(names)}" if names else "")
    fix = "name the container's port so, or give targetPort its number"
    if 0 in numbers:
        message = f"targetPort is {target}, but that port of the pods has no containerPort"
        fix = "give the container's port its number"
    # One port of several may be for a part that is switched off, or for an injected sidecar.
    optional = len(service.spec.ports) > 1 and not any(is_typo(target, name) for name in names)
    path = (*_PORTS, index, "targetPort")
    return blame("no-such-port", service, path, message, fix, mild=optional)


def _family_fault(service: Service, hosts: list[str], type: str) -> Cause | None:
    if type not in ("A", "AAAA") or any(map(addresses.is_name, hosts)):
        return None
    held, wanted, other = ("IPv6", "IPv4", "AAAA") if type == "A" else ("IPv4", "IPv6", "A")
    message = f"the name exists, but has only {held} addresses ({listed(hosts)})"
    fix = f"ask for {other}; for {wanted} too, set ipFamilyPolicy: PreferDualStack "
    fix += "in a dual-stack cluster"
    return blame("wrong-address-family", service, ("spec", "ipFamilies"), message, fix)
