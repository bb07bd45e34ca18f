"""Reading the facts from an API server. It only lists and gets."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import msgspec

from corepy import ConfigError
from corepy.kube import DiscoveryError, discovery
from corepy.kube.client import ApiError, KubeClient
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import (
    EndpointSlice,
    Metadata,
    Namespace,
    Object,
    Other,
    Pod,
    Service,
    Workload,
    key,
)

from . import corefile
from .chain import Chain
from .facts import Facts

_KINDS: dict[str, tuple[str, type[Object]]] = {
    "Namespace": ("/api/v1", Namespace),
    "Service": ("/api/v1", Service),
    "EndpointSlice": ("/apis/discovery.k8s.io/v1", EndpointSlice),
    "Pod": ("/api/v1", Pod),
    "StatefulSet": ("/apis/apps/v1", Workload),
    "Deployment": ("/apis/apps/v1", Workload),
    "DaemonSet": ("/apis/apps/v1", Workload),
    "Job": ("/apis/batch/v1", Workload),
    "CronJob": ("/apis/batch/v1", Workload),
    "NetworkPolicy": ("/apis/networking.k8s.io/v1", Other),
    "ConfigMap": ("/api/v1", Other),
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
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")


async def read_facts(
    client: KubeClient, given: str | None, hints: Iterable[str], config_maps: bool
) -> Facts:
    """A kind that may not be listed everywhere is tried in the namespace and in the `hints`."""
    namespace = given or client.namespace or "default"
    facts = Facts(Inventory(), namespace, given is not None, live=True)
    kinds = [kind for kind in _KINDS if config_maps or kind != "ConfigMap"]
    listings = [_read_kind(client, facts, kind, _nearby(client, facts, hints)) for kind in kinds]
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
            facts.unchecked.append(_forbidden(kind, readable))
    if any(x.kind == "NetworkPolicy" for group in facts.inventory.others.values() for x in group):
        for api_version, kind in _OTHER_POLICIES:
            with suppress(ApiError):
                for document in await client.objects(api_version, kind):
                    facts.inventory.add(msgspec.convert(document, Other))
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
            return Chain(corefile.from_pod(pod))
    except (ApiError, ConfigError, DiscoveryError) as error:
        if isinstance(error, ApiError) and error.status != HTTPStatus.FORBIDDEN:
            raise
        reason = str(error).replace(str(scratch.resolve()), "")
        if server is discovery.USUAL and isinstance(error, DiscoveryError):
            reason = "no CoreDNS Deployment was found, nor the ConfigMap kube-system/coredns"
        facts.unchecked.append(f"the cluster's Corefile: {reason}")
        return Chain(corefile.assumed())


def _nearby(client: KubeClient, facts: Facts, hints: Iterable[str]) -> list[str]:
    return sorted(
        {x for x in (facts.namespace, client.namespace, *hints) if _NAMESPACE.fullmatch(x)}
    )


def _plural(kind: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", kind) + ("es" if kind.endswith("s") else "s")


def _forbidden(kind: str, readable: set[str]) -> str:
    where = f" outside {', '.join(sorted(readable))}" if readable else ""
    return f"{_plural(kind)}{where}: you may not list them"


async def _read_kind(
    client: KubeClient, facts: Facts, kind: str, nearby: list[str]
) -> list[Object]:
    root, resource = _KINDS[kind][0], _plural(kind).lower()
    if (everywhere := await _list(client, facts, kind, f"{root}/{resource}")) is not None:
        return everywhere
    items: list[Object] = []
    readable = facts.partly_read[kind] = set()
    for namespace in () if kind == "Namespace" else nearby:
        found = await _list(client, facts, kind, f"{root}/namespaces/{namespace}/{resource}")
        if found is not None:
            items += found
            readable.add(namespace)
    return items


async def _list(client: KubeClient, facts: Facts, kind: str, path: str) -> list[Object] | None:
    """None if it is not allowed."""
    items: list[Object] = []
    try:
        async for page in client.pages(path):
            for raw in page.items or ():
                try:
                    items.append(_decode(raw, kind))
                    facts.as_sent[id(items[-1])] = raw
                except msgspec.DecodeError as error:
                    facts.unchecked.append(f"a {kind} that could not be read: {error}")
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None
    return items


def _decode(raw: msgspec.Raw, kind: str) -> Object:
    item = msgspec.json.decode(raw, type=_KINDS[kind][1])
    item.kind = kind
    if isinstance(item, Other):
        item.api_version = _KINDS[kind][0].split("/", 2)[2]
    return item
