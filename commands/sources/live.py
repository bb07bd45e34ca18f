"""Reading the facts from an API server. It only lists and gets."""

import asyncio
import re
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path

import msgspec

from corepy import ConfigError, parse_corefile
from corepy.kube import DiscoveryError, discovery, model
from corepy.kube.client import ApiError, KubeClient
from corepy.kube.kinds import Location, group_of, plural_of, root_of
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import Metadata, Namespace, Object, Other, key
from corepy.plugin.overlay import lay_over

from . import corefile
from .chain import Chain
from .facts import Facts

_KINDS: dict[str, tuple[str, type[Object]]] = {
    "Namespace": ("v1", Namespace),
    "Service": ("v1", model.Service),
    "EndpointSlice": ("discovery.k8s.io/v1", model.EndpointSlice),
    "Pod": ("v1", model.Pod),
    **dict.fromkeys(("StatefulSet", "Deployment", "DaemonSet"), ("apps/v1", model.Workload)),
    **dict.fromkeys(("Job", "CronJob"), ("batch/v1", model.Workload)),
    "NetworkPolicy": ("networking.k8s.io/v1", Other),
    "Ingress": ("networking.k8s.io/v1", Other),
    "ConfigMap": ("v1", Other),
}
# These may allow what NetworkPolicies do not.
_OTHER_POLICIES = (
    ("cilium.io/*", "CiliumNetworkPolicy"),
    ("cilium.io/*", "CiliumClusterwideNetworkPolicy"),
    ("crd.projectcalico.org/*", "NetworkPolicy"),
    ("crd.projectcalico.org/*", "GlobalNetworkPolicy"),
    ("policy.networking.k8s.io/*", "AdminNetworkPolicy"),
    ("policy.networking.k8s.io/*", "ClusterNetworkPolicy"),
)
_HTTP_ROUTE = "gateway.networking.k8s.io/*", "HTTPRoute"
_ONLY_FOR_LINT = (
    *((_HTTP_ROUTE[0], f"{x}Route") for x in ("GRPC", "TCP", "TLS", "UDP")),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("monitoring.coreos.com/*", "ServiceMonitor"),
    ("networking.istio.io/*", "VirtualService"),
    ("route.openshift.io/*", "Route"),
)
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")


async def read_facts(
    client: KubeClient, given: str | None, hints: Iterable[str], for_lint: bool
) -> Facts:
    """A kind that may not be listed everywhere is tried in the namespace and in the `hints`."""
    namespace = given or client.namespace or "default"
    facts = Facts(Inventory(), namespace, given is not None, live=True)
    kinds = [kind for kind in _KINDS if for_lint or kind != "ConfigMap"]
    nearby = sorted(filter(_NAMESPACE.fullmatch, {namespace, client.namespace, *hints}))
    places = {kind: Location(_KINDS[kind][0], plural_of(kind)) for kind in kinds}
    listings = [_read_kind(client, facts, kind, places[kind], nearby) for kind in kinds]
    for found in await asyncio.gather(*listings, return_exceptions=True):
        if isinstance(found, BaseException):
            raise found
        for item in found:
            facts.inventory.add(item)
    if "Namespace" in facts.partly_read:
        used = {service.namespace for service in facts.inventory.services.values()}
        for name in {namespace, *used} - facts.inventory.namespaces.keys():
            facts.inventory.add(Namespace(kind="Namespace", metadata=Metadata(name=name)))
    for kind in kinds:
        if (readable := facts.partly_read.get(kind)) is not None:
            facts.refusals[kind] = _forbidden(kind, readable)
    others = (x for group in facts.inventory.others.values() for x in group)
    policies = _OTHER_POLICIES if any(x.kind == "NetworkPolicy" for x in others) else ()
    for api_version, kind in (*policies, _HTTP_ROUTE, *(_ONLY_FOR_LINT if for_lint else ())):
        if location := await client.locate(api_version, kind):
            # Calico has a NetworkPolicy of its own.
            title = f"{group_of(api_version)} {kind}" if (api_version, kind) in policies else kind
            for item in await _read_kind(client, facts, title, location, nearby):
                facts.inventory.add(item)
    facts.unchecked += sorted(_forbidden(*each) for each in facts.partly_read.items())
    return facts


async def read_dns(client: KubeClient, facts: Facts, chain: Chain | None, scratch: Path) -> Chain:
    """Add to the facts where the DNS is, and what its plugins watch. A `chain` replaces its own."""
    dns = await discovery.find_dns(client)
    facts.dns_namespace = dns.namespace
    if service := await discovery.find_service(client, dns):
        facts.dns_service = key(dns.namespace, service["metadata"]["name"])
    chain = chain or await _own_chain(client, facts, dns.serving or discovery.USUAL, scratch)
    facts.watched = []
    watches = [watch for backend in chain.backends for watch in backend.watches]
    for api_version, kind in sorted({(watch.api_version, watch.kind) for watch in watches}):
        try:
            facts.watched += await client.objects(api_version, kind)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            facts.unchecked.append(_forbidden(kind, set()))
            facts.unwatched.append(_plural(kind))
    return chain


async def _own_chain(
    client: KubeClient, facts: Facts, server: discovery.DnsDeployment, scratch: Path
) -> Chain:
    try:
        mounts = await discovery.read_mounts(client, server)
        mounts.corefile_origin(server)
        with discovery.PodFiles(server, mounts, scratch).inside() as pod:
            parsed = parse_corefile(pod.corefile, checking=True)
            if pod.overlay:
                lay_over(parsed, parse_corefile(pod.overlay, checking=True))
            title = "the cluster's Corefile"
            return Chain(corefile.Setup(parsed, Path(pod.corefile), title, scratch=Path(pod.root)))
    except (ApiError, ConfigError, DiscoveryError) as error:
        if isinstance(error, ApiError) and error.status != HTTPStatus.FORBIDDEN:
            raise
        reason = str(error).replace(str(scratch.resolve()), "")
        if server is discovery.USUAL and isinstance(error, DiscoveryError):
            reason = "no CoreDNS Deployment was found, nor the ConfigMap kube-system/coredns"
        facts.unchecked.append(f"the cluster's Corefile: {reason}")
        return Chain(corefile.assumed())


def _plural(kind: str) -> str:
    return kind[:-1] + plural_of(kind)[len(kind) - 1 :]


def _forbidden(kind: str, readable: set[str]) -> str:
    where = f" outside {', '.join(sorted(readable))}" if readable else ""
    return f"{_plural(kind)}{where}: you may not list them"


async def _read_kind(
    client: KubeClient, facts: Facts, title: str, location: Location, nearby: list[str]
) -> list[Object]:
    """The `title` is the kind, and may have its group in front."""
    kind, root = title.split()[-1], root_of(location.api_version)

    async def listed(path: str, *refusals: HTTPStatus) -> list[Object] | None:
        items: list[Object] = []
        try:
            async for page in client.pages(path):
                for raw in page.items or ():
                    try:
                        items.append(_decode(raw, location.api_version, kind))
                        facts.as_sent[id(items[-1])] = raw
                    except msgspec.DecodeError as error:
                        facts.unchecked.append(f"a {kind} that could not be read: {error}")
        except ApiError as error:
            if error.status not in refusals:
                raise
            return None
        return items

    if (everywhere := await listed(location.path, HTTPStatus.FORBIDDEN)) is not None:
        return everywhere
    items: list[Object] = []
    readable = facts.partly_read[title] = set()
    for namespace in nearby:
        # A kind of the whole cluster is not found there.
        path = f"{root}/namespaces/{namespace}/{location.resource}"
        if (found := await listed(path, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)) is not None:
            items += found
            readable.add(namespace)
    return items


def _decode(raw: msgspec.Raw, api_version: str, kind: str) -> Object:
    item = msgspec.json.decode(raw, type=_KINDS[kind][1] if kind in _KINDS else Other)
    item.kind = kind
    if isinstance(item, Other):
        item.api_version = api_version
    return item
