"""What can be wrong with an ExternalName Service."""

from corepy.kube import hosts
from corepy.kube.model import Service
from corepy_plugins.kubernetes import addresses, names

from .cause import Cause, blame
from .zone import ClusterZone

_FIELD = ("spec", "externalName")


def target_of(service: Service) -> str:
    return hosts.host(service.spec.external_name) or ""


def form_fault(cluster: ClusterZone, service: Service) -> Cause | None:
    """The target is an IP address, a short cluster name, or part of a loop."""
    written, target = service.spec.external_name, target_of(service)
    if not addresses.is_name(target):
        message = f"externalName is {written}, but it becomes a CNAME, which must hold a name"
        fix = "use a Service with no selector, and an EndpointSlice with this address"
        return blame("external-name-is-ip", service, _FIELD, message, fix)
    if full := _completed(cluster, service, target):
        message = f"externalName is {written}, but the search path is not applied to it, "
        message += "so it is looked up outside the cluster"
        fix = f"write the whole name: {full.removesuffix('.')}"
        return blame("external-name-dangles", service, _FIELD, message, fix)
    if _loops(cluster, service):
        message = f"externalName is {written}, which leads into a loop of ExternalNames"
        return blame("external-name-dangles", service, _FIELD, message, "name a real host")
    return None


def dangles(service: Service) -> Cause:
    message = f"externalName is {service.spec.external_name}, which does not exist"
    return blame("external-name-dangles", service, _FIELD, message, "name a Service that exists")


def _completed(cluster: ClusterZone, service: Service, target: str) -> str | None:
    """The cluster name that a short target would mean to a pod."""
    if cluster.records.zones.covers(target):
        return None
    short, zone = target.removesuffix("."), cluster.options.primary_zone
    if short.endswith(".svc"):
        return names.under(short, zone)
    for key in (f"{short}.{service.namespace}", short):
        last_two = ".".join(key.split(".")[-2:])
        if key.count(".") <= 2 and last_two in cluster.inventory.services and key != service.key:
            return names.under(f"{key}.svc", zone)
    return None


def _loops(cluster: ClusterZone, service: Service) -> bool:
    seen = set()
    current: Service | None = service
    while current and current.is_alias:
        if current.key in seen:
            return True
        seen.add(current.key)
        current = cluster.service_of(cluster.query_for(target_of(current)))
    return False
