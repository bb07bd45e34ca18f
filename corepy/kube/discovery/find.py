"""Which Deployments, pods and Service are the cluster's DNS."""

import json
from contextlib import suppress
from dataclasses import dataclass

from ..client import KubeClient, Object, Ref
from ..errors import ApiError, DiscoveryError
from .deployment import DnsDeployment

SYSTEM = "kube-system"
SERVER = "corepy.test/server"
"""A label on corepy's pods, whose value is the command that started them."""
RECORD = Ref("ConfigMap", SYSTEM, "corepy-up")
"""Where `corepy up` notes which Deployment it took over from."""
_COREPY = "corepy"
"""The name of the Deployment that `corepy up` makes, and of its container."""


@dataclass(frozen=True)
class ClusterDns:
    namespace: str
    """Of the Deployments. It is kube-system if none was found, or none may be read."""
    coredns: DnsDeployment | None
    corepy: DnsDeployment | None
    """The one that `corepy up` runs beside it."""
    why_no_coredns: str = ""

    @property
    def serving(self) -> DnsDeployment | None:
        """The one whose Corefile counts."""
        return self.corepy if self.corepy and self.corepy.replicas else self.coredns or self.corepy

    def require_coredns(self) -> DnsDeployment:
        if self.coredns is None:
            raise DiscoveryError(self.why_no_coredns)
        return self.coredns


async def find_dns(client: KubeClient) -> ClusterDns:
    """It works with as much as the user may read."""
    noted, container = await _read_record(client)
    deployments, refusal = await client.find_if_allowed("Deployment"), ""
    try:
        deployments = deployments or await client.find("Deployment", noted.namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        refusal = str(error)
    by_ref = {DnsDeployment(item, "").ref: item for item in deployments}
    coredns, why = None, ""
    try:
        coredns = (
            DnsDeployment(by_ref[noted], container)
            if noted in by_ref
            else _choose_coredns(deployments, client.context)
        )
    except DiscoveryError as error:
        why = refusal or str(error)
    namespace = coredns.namespace if coredns else noted.namespace
    ours = by_ref.get(Ref("Deployment", namespace, _COREPY))
    if ours and ours["metadata"].get("labels", {}).get(SERVER) == "up":
        return ClusterDns(namespace, coredns, DnsDeployment(ours, _COREPY), why)
    return ClusterDns(namespace, coredns, None, why)


async def find_pods(client: KubeClient, dns: ClusterDns, only: str | None = None) -> list[Object]:
    """The pods that answer now: corepy's if there are any, for CoreDNS's may run beside them.

    `only` is a label selector that takes the place of both.
    """
    usual = dns.coredns.selector if dns.coredns else "k8s-app=kube-dns"
    for selector in [only] if only else [SERVER, usual]:
        pods = await client.find("Pod", dns.namespace, labelSelector=selector)
        if serving := [pod for pod in pods if _serves(pod)]:
            return serving
    return []


async def find_other_servers(client: KubeClient, pod: Object) -> list[str]:
    """The pods that are not corepy's, and answer behind the same DNS Service as this pod of it."""
    namespace, labels = pod["metadata"]["namespace"], pod["metadata"].get("labels", {})
    names: set[str] = set()
    for service in await client.find_if_allowed("Service", namespace) if SERVER in labels else ():
        if _sends_dns_to(service, labels) and SERVER not in (wanted := service["spec"]["selector"]):
            selector = ",".join([*(f"{k}={v}" for k, v in wanted.items()), f"!{SERVER}"])
            pods = await client.find("Pod", namespace, labelSelector=selector)
            names.update(other["metadata"]["name"] for other in pods if _serves(other))
    return sorted(names)


async def find_service(client: KubeClient, dns: ClusterDns) -> Object | None:
    """The Service that sends port 53 to the DNS pods."""
    if dns.serving is None:
        return None
    labels = dns.serving.deployment["spec"]["template"]["metadata"]["labels"]
    services = await client.find_if_allowed("Service", dns.namespace)
    return next((service for service in services if _sends_dns_to(service, labels)), None)


def _sends_dns_to(service: Object, labels: dict[str, str]) -> bool:
    spec = service["spec"]
    selects = spec.get("selector") and spec["selector"].items() <= labels.items()
    return bool(selects) and any(port["port"] == 53 for port in spec.get("ports", ()))


def is_coredns_image(image: str) -> bool:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0].endswith("coredns")


async def _read_record(client: KubeClient) -> tuple[Ref, str]:
    """The Deployment and its container. `up` and `down` say what is wrong with a damaged record."""
    try:
        stored = await client.get(RECORD) or {}
    except ApiError as error:
        if error.status != 403:
            raise
        stored = {}
    with suppress(KeyError, TypeError, ValueError):
        state = json.loads(stored["data"]["state.json"])
        ref = Ref("Deployment", str(state["namespace"]), str(state["deployment"]))
        return ref, str(state["container"])
    return Ref("Deployment", SYSTEM), ""


def _choose_coredns(deployments: list[Object], context: str) -> DnsDeployment:
    found = [
        DnsDeployment(deployment, container["name"])
        for deployment in deployments
        for container in deployment["spec"]["template"]["spec"]["containers"]
        if container["name"] == "coredns" or is_coredns_image(container.get("image", ""))
    ]
    best = max(map(_likelihood, found), default=(False, False))
    if not any(best):
        others = "".join(f" {each.ref} is not labelled as the cluster's DNS." for each in found)
        raise DiscoveryError(
            f"the context {context} has no CoreDNS Deployment to take over.{others} "
            "Choose another with --context, or run corepy beside its DNS: kubectl apply -k deploy"
        )
    first, *rivals = [each for each in found if _likelihood(each) == best]
    if rivals:
        names = " and ".join(str(each.ref) for each in (first, *rivals))
        raise DiscoveryError(
            f"{names} all run CoreDNS; leave the label k8s-app on only one of them"
        )
    return first


def _likelihood(found: DnsDeployment) -> tuple[bool, bool]:
    labels = found.deployment["metadata"].get("labels", {})
    labelled = labels.get("k8s-app") in ("kube-dns", "coredns")
    return labelled or "kubernetes.io/cluster-service" in labels, found.namespace == SYSTEM


def _serves(pod: Object) -> bool:
    conditions = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
    running = pod["status"].get("phase") == "Running" and conditions.get("Ready") != "False"
    return running and "deletionTimestamp" not in pod["metadata"]
