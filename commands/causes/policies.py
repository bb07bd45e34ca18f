"""Whether NetworkPolicies let a pod reach the DNS pods. In doubt, they do."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from msgspec import field

from corepy.kube.model import Labels, LabelSelector, Other
from corepy.kube.model.base import Part

from ..sources.facts import Facts
from .cause import Cause, blame, listed
from .clients import DnsClient

_NAME_LABEL = "kubernetes.io/metadata.name"
_USUAL_LABELS = {"k8s-app": "kube-dns"}
_USUAL_PORTS = {"UDP": (53, "dns"), "TCP": (53, "dns-tcp")}
_PRIVATE = [ipaddress.ip_network(x) for x in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


class _Port(Part):
    protocol: str = "TCP"
    port: int | str | None = None
    end_port: int = 0


class _IpBlock(Part):
    cidr: str = ""
    excepted: list[str] = field(default=[], name="except")


class _Peer(Part):
    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    ip_block: _IpBlock | None = None


class _Rule(Part):
    ports: list[_Port] = []
    to: list[_Peer] = []
    sources: list[_Peer] = field(default=[], name="from")


class _Spec(Part):
    pod_selector: LabelSelector = field(default_factory=LabelSelector)
    policy_types: list[str] = []
    egress: list[_Rule] = []
    ingress: list[_Rule] = []

    def limits(self, direction: str) -> bool:
        return direction in (self.policy_types or ["Ingress", "Egress" if self.egress else ""])


@dataclass(frozen=True)
class Blocked:
    policy: Other
    direction: str
    protocols: tuple[str, ...]

    def cause(self, clients: list[DnsClient]) -> Cause:
        who = listed(str(x.item or f"a pod without labels in {x}") for x in clients)
        message = f"no {self.direction.lower()} rule lets {who} reach the DNS pods on port 53 over "
        message += " or ".join(self.protocols)
        mild = self.protocols == ("TCP",) and all(x.option("use-vc") is None for x in clients)
        message += ", so an answer too large for UDP is lost" if mild else ", so look-ups time out"
        fix = "add an ingress rule for port 53, over both UDP and TCP"
        if self.direction == "Egress":
            fix = "add an egress rule for port 53, over both UDP and TCP, to the namespaceSelector "
            fix += f"{_NAME_LABEL}: {clients[0].facts.dns_namespace}"
        path = ("spec", self.direction.lower())
        return blame("dns-egress-blocked", self.policy, path, message, fix, mild=mild)


class Policies:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._home = facts, facts.dns_namespace
        self._policies: dict[tuple[str, ...], list[tuple[Other, _Spec | None]]] = {}
        """By namespace, and by one label that a pod must have, if there is one."""
        self._foreign: list[Other] = []
        """Those of Cilium, Calico and others, which may allow what a NetworkPolicy does not."""
        for item in (x for group in facts.inventory.others.values() for x in group):
            if (item.api_version, item.kind) == ("networking.k8s.io/v1", "NetworkPolicy"):
                spec = facts.read(item, ("spec",), _Spec)
                on_dns = item.namespace == self._home
                wanted = spec.pod_selector.match_labels if spec and not on_dns else {}
                place = (item.namespace, *min(wanted.items(), default=()))
                self._policies.setdefault(place, []).append((item, spec))
            elif item.kind.endswith("NetworkPolicy"):
                self._foreign.append(item)
        service = facts.inventory.services.get(facts.dns_service)
        pods = facts.inventory.selected_by(service) if service else []
        self._dns_labels = pods[0].metadata.labels if pods else None
        self._ports: dict[str, set[int | str]] = {x: {*y} for x, y in _USUAL_PORTS.items()}
        for port in service.spec.ports if service and pods else ():
            if port.port == 53 and port.protocol in self._ports:
                for own in (x for container in pods[0].spec.containers for x in container.ports):
                    if port.target_port in (own.name, own.container_port):
                        self._ports[port.protocol] |= {own.name, own.container_port}
                self._ports[port.protocol].add(port.target_port or 53)

    def blocking(self, client: DnsClient) -> Blocked | None:
        if client.spec.host_network or client.other_resolver or client.unknown_resolvers:
            return None
        if not self._facts.knows("NetworkPolicy", client.namespace):
            return None
        found = [x for x in (self._blocks(client, y) for y in ("Egress", "Ingress")) if x]
        if not found:
            return None
        for item in self._foreign:
            if item.namespace == client.namespace or _is_cluster_wide(item):
                note = f"{found[0].policy} blocks DNS, but {item.kind} {item.name} may allow it"
                self._facts.unchecked.append(note)
                return None
        return max(found, key=lambda blocked: "UDP" in blocked.protocols)

    def _blocks(self, client: DnsClient, direction: str) -> Blocked | None:
        egress = direction == "Egress"
        labels = client.labels if egress else self._dns_labels or _USUAL_LABELS
        selecting: list[tuple[Other, _Spec]] = []
        namespace = client.namespace if egress else self._home
        groups = (self._policies.get((namespace, *x), ()) for x in [(), *labels.items()])
        for item, spec in (policy for group in groups for policy in group):
            if spec is None:
                return None
            if spec.limits(direction):
                matches = spec.pod_selector.matches(labels)
                if matches or (not egress and self._may_select_dns(spec.pod_selector)):
                    selecting.append((item, spec))
        if not any(spec.pod_selector.matches(labels) for _, spec in selecting):
            return None
        rules = [x for _, spec in selecting for x in (spec.egress if egress else spec.ingress)]
        allows = self._lets_out if egress else self._lets_in
        open_rules = [rule for rule in rules if allows(rule, client)]
        closed = tuple(x for x in self._ports if not any(self._covers(y, x) for y in open_rules))
        return Blocked(selecting[0][0], direction, closed) if closed else None

    def _covers(self, rule: _Rule, protocol: str) -> bool:
        wanted = self._ports[protocol]
        numbers = [x for x in wanted if isinstance(x, int)]
        return not rule.ports or any(
            x.port is None
            or x.port in wanted
            or (isinstance(x.port, int) and any(x.port <= y <= x.end_port for y in numbers))
            for x in rule.ports
            if x.protocol == protocol
        )

    def _lets_out(self, rule: _Rule, client: DnsClient) -> bool:
        return not rule.to or any(self._may_be_dns(peer, rule, client) for peer in rule.to)

    def _may_be_dns(self, peer: _Peer, rule: _Rule, client: DnsClient) -> bool:
        if peer.ip_block:
            return _may_hold_pods(peer.ip_block.cidr, tuple(peer.ip_block.excepted))
        if peer.pod_selector and not self._may_select_dns(peer.pod_selector):
            return False
        if (selector := peer.namespace_selector) is None:
            return client.namespace == self._home
        labels, complete = self._namespace_labels(self._home)
        # Someone may have labelled it by hand, if the rule is meant for DNS at all.
        meant = rule.ports or peer.pod_selector or _mentions(selector, self._home, "dns")
        by_hand = not complete and bool(meant) and any(x != _NAME_LABEL for x in _keys(selector))
        return selector.matches(labels) or by_hand or _mentions(selector, "dns")

    def _may_select_dns(self, selector: LabelSelector) -> bool:
        if self._dns_labels is not None:
            return selector.matches(self._dns_labels) or _mentions(selector, "local-dns")
        return selector.matches(_USUAL_LABELS) or _mentions(selector, "dns", "cluster-service")

    def _lets_in(self, rule: _Rule, client: DnsClient) -> bool:
        labels, complete = self._namespace_labels(client.namespace)
        for peer in rule.sources:
            pods, namespaces = peer.pod_selector, peer.namespace_selector
            inside = (
                namespaces.matches(labels) or not complete
                if namespaces
                else client.namespace == self._home
            )
            if peer.ip_block or (inside and (pods is None or pods.matches(client.labels))):
                return True
        return not rule.sources

    def _namespace_labels(self, name: str) -> tuple[Labels, bool]:
        """Its labels, and whether it surely has no others."""
        item, facts = self._facts.inventory.namespaces.get(name), self._facts
        labels = {_NAME_LABEL: name} | (item.metadata.labels if item else {})
        return labels, facts.live and "Namespace" not in facts.partly_read


def _is_cluster_wide(item: Other) -> bool:
    return item.kind not in ("NetworkPolicy", "CiliumNetworkPolicy")


def _keys(selector: LabelSelector) -> Iterator[str]:
    yield from selector.match_labels
    yield from (x.key for x in selector.match_expressions)


def _mentions(selector: LabelSelector, *words: str) -> bool:
    wanted = [y for x in selector.match_expressions if x.operator == "In" for y in x.values]
    text = " ".join([*selector.match_labels, *selector.match_labels.values(), *wanted]).lower()
    return any(word in text for word in words)


@cache
def _may_hold_pods(cidr: str, excepted: tuple[str, ...]) -> bool:
    """It does not if it is public, or is "the internet": all but the private networks."""
    with suppress(ValueError):
        network = ipaddress.ip_network(cidr, strict=False)
        holes = {ipaddress.ip_network(x, strict=False) for x in excepted}
        small = network.prefixlen >= (24 if network.version == 4 else 64)
        return not ((small and network.is_global) or holes.issuperset(_PRIVATE))
    return True
