"""The DNS Service. While corepy runs it selects corepy's pods alone, whoever starts CoreDNS."""

from copy import deepcopy

from corepy.kube.discovery import SERVER, DnsDeployment

from ..cluster import Cluster, Object, Ref
from .steps import Step


async def find_services(cluster: Cluster, coredns: DnsDeployment) -> dict[Ref, bool]:
    """Those that send port 53 to CoreDNS, or did. For each, whether it is narrowed to corepy."""
    labels = coredns.deployment["spec"]["template"]["metadata"]["labels"]
    found = {}
    for service in await cluster.find("Service", coredns.namespace):
        selector = dict(service["spec"].get("selector") or {})
        narrowed = selector.pop(SERVER, None) == "up"
        serves_dns = any(port["port"] == 53 for port in service["spec"].get("ports", ()))
        if serves_dns and selector and selector.items() <= labels.items():
            found[Ref("Service", coredns.namespace, service["metadata"]["name"])] = narrowed
    return found


def select(ref: Ref, *, only_corepy: bool) -> Step:
    def edit(old: Object | None) -> Object | None:
        if new := deepcopy(old):
            new["spec"]["selector"].pop(SERVER, None)
            new["spec"]["selector"] |= {SERVER: "up"} if only_corepy else {}
        return new

    return Step(ref, edit)
