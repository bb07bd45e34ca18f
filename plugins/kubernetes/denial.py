"""The short reason for a denial, which the server sends as an Extended DNS Error.

Any client may read it, so a hidden namespace or Service reads just like one that does not exist.
It looks at one Service at most. The codes are those of `corepy explain`.
"""

from corepy import Zones
from corepy.kube import model

from . import addresses, names
from .catalog import Catalog, Target, host_targets, ignore
from .entries import Service
from .names import Query
from .options import Options
from .store import Backends, Store

MAX_LENGTH = 160
"""Characters. A denial should stay small."""
_PUBLISH = "see publishNotReadyAddresses"


def reason(store: Store, options: Options, name: str, type: str) -> str | None:
    """Why `name` has no record of this type, if there is more to say than the reply does."""
    zones = options.zones if isinstance(options.zones, Zones) else Zones(options.zones)
    zone = zones.match(name)
    found = _reason(Catalog(store, options), zone, name, type) if zone else None
    return found and found[:MAX_LENGTH]


def _reason(catalog: Catalog, zone: str, name: str, type: str) -> str | None:
    if addresses.is_reverse(name):
        asked = type == "PTR" and addresses.from_reverse(name)
        return "no-reverse-record: no Service or ready endpoint has this address" if asked else None
    query = names.parse(name, zone, catalog.options.zonal)
    if query is None:
        if name in (names.under("ns.dns", zone), names.under("dns-version", zone)):
            return None
        return f"malformed-name: a Service's name is SERVICE.NAMESPACE.{names.under('svc', zone)}"
    if not query.namespace or type == "SOA":
        return None
    if query.kind == "pod" and catalog.options.pods == "disabled":
        return "pods-disabled: the kubernetes plugin has pods disabled"
    if not catalog.exposes(query.namespace, ignore):
        return "no-such-namespace: no namespace of this name is served"
    if not query.service:
        return None
    if query.kind == "pod":
        return _pod(catalog, query, type)
    service = catalog.service(model.key(query.namespace, query.service), ignore)
    if service is None:
        return f"no-such-service: no Service {query.service} in namespace {query.namespace}"
    if service.external_name is not None:
        return _alias(service, query, type)
    return _service(catalog, service, query, type)


def _pod(catalog: Catalog, query: Query, type: str) -> str | None:
    address = addresses.from_dashed(query.service)
    if address is None:
        return "no-such-pod: a name under pod is a dashed address, such as 10-0-0-1"
    pods = catalog.store.pods_at.get(address, ())
    if catalog.options.pods == "verified" and all(x.namespace != query.namespace for x in pods):
        return f"no-such-pod: no pod in namespace {query.namespace} has this address"
    return _family([Target(address)], type)


def _alias(service: Service, query: Query, type: str) -> str | None:
    target = service.external_name or ""
    if not addresses.is_name(target):
        return f"external-name-is-ip: the externalName of {service.name} is not a host name"
    if query.endpoint or query.port or type == "SRV":
        code = "no-such-endpoint" if query.endpoint else "no-such-port"
        return f"{code}: {service.name} is an ExternalName, which has only its own name"
    if type not in ("A", "AAAA", "CNAME"):
        return None
    return f"external-name-dangles: the externalName of {service.name} has no {type} record"


def _service(catalog: Catalog, service: Service, query: Query, type: str) -> str | None:
    backends = catalog.backends(service, ignore)
    by_endpoints = service.headless or query.endpoint
    if by_endpoints and not catalog.options.endpoints:
        return "hidden-by-noendpoints: the kubernetes plugin has noendpoints"
    if query.endpoint and (found := _endpoint(catalog.options, service, backends, query.endpoint)):
        return found
    if (by_endpoints or catalog.options.ignore_empty_service) and not any(backends.ready()):
        if any(part.endpoints for part in backends.slices):
            return f"no-ready-endpoints: no pod of {service.name} is ready; {_PUBLISH}"
        return f"no-ready-endpoints: {service.name} has no endpoints; check its selector"
    if by_endpoints:
        targets = catalog.endpoint_targets(service, query, ignore)
    else:
        targets = host_targets(service.cluster_ips, service, query)
    if query.port and not targets:
        return f"no-such-port: {service.name} has no {query.protocol} port named {query.port}"
    if type == "SRV" and all(target.port is None for target in targets):
        return f"no-such-port: {service.name} has no ports"
    return None if query.topology else _family(targets, type)


def _endpoint(options: Options, service: Service, backends: Backends, label: str) -> str | None:
    """None if a ready endpoint has this name."""
    if labelled := backends.labelled(label, options.endpoint_pod_names):
        ready = any(endpoint.ready for endpoint, _ in labelled)
        return None if ready else f"pod-not-ready: {label} is not ready; {_PUBLISH}"
    address = addresses.from_dashed(label)
    for endpoint in (x for part in backends.slices for x in part.endpoints):
        if label == endpoint.pod or address == endpoint.host:
            own = f"{endpoint.label(options.endpoint_pod_names)}.{service.name}"
            if endpoint.hostname:
                return f"hostname-shadows-name: this pod has a hostname, so it is {own}"
            if label != endpoint.pod:
                return f"address-not-published: with endpoint_pod_names this pod is {own}"
            fix = "it needs hostname and subdomain, or endpoint_pod_names"
            return f"pod-name-not-published: this pod is {own}; {fix}"
    return f"no-such-endpoint: {service.name} has no endpoint named {label}"


def _family(targets: list[Target], type: str) -> str | None:
    other = {"A": "IPv6", "AAAA": "IPv4"}.get(type)
    if other and targets and not any(addresses.is_name(target.host) for target in targets):
        return f"wrong-address-family: this name has only {other} addresses"
    return None
