"""Whether NetworkPolicies let a pod reach the DNS pods, or another pod. In doubt, they do."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import ipaddress
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

from msgspec import field

from corepy.kube.model import Labels, LabelSelector, Other, Pod
from corepy.kube.model.base import Part

from ..sources.facts import Facts
from .cause import Cause, blame, label_text, listed
from .clients import DnsClient
from .pods.selectors import ADDED_LABELS, USUAL_DNS_LABELS

_NAME_LABEL = "kubernetes.io/metadata.name"
_USUAL_PORTS = {"UDP": (53, "dns"), "TCP": (53, "dns-tcp")}
_FOR_DNS = re.compile(
    r"(?:to|allow|egress)[-_./](?:kube-?|core)?dns|dns[-_.](?:access|allow|client|egress)"
)
"""The key of a label that asks for DNS, as those of Gardener do."""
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


_Policy = tuple[Other, _Spec]


class _Index:
    """Policies by a label that their pods must have, so that a pod meets few of the others."""

    def __init__(self, policies: list[_Policy]) -> None:
        self._by_label: dict[tuple[str, ...], list[_Policy]] = {}
        demands = [_demands(spec.pod_selector) for _, spec in policies]
        uses = Counter(label for each in demands for labels in each for label in labels)
        for policy, each in zip(policies, demands, strict=True):
            for label in min(each, key=lambda labels: sum(uses[x] for x in labels), default=[()]):
                self._by_label.setdefault((policy[0].namespace, *label), []).append(policy)

    def selecting(self, namespace: str, labels: Labels) -> Iterator[_Policy]:
        for label in [(), *labels.items(), *zip(labels)]:
            found = self._by_label.get((namespace, *label), ())
            yield from (x for x in found if x[1].pod_selector.matches(labels))


def _demands(selector: LabelSelector) -> list[list[tuple[str, ...]]]:
    """For each demand, the labels or bare keys of which a pod must have one."""
    demands: list[list[tuple[str, ...]]] = [[label] for label in selector.match_labels.items()]
    for x in selector.match_expressions:
        if x.operator in ("In", "Exists"):
            demands.append([(x.key, y) for y in x.values] if x.operator == "In" else [(x.key,)])
    return demands


class Policies:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._home = facts, facts.dns_namespace
        self._foreign: dict[str, Other] = {}
        """Of Cilium, Calico and others, which may allow more. The cluster-wide one is under ""."""
        self._unreadable: set[str] = set()
        policies: list[_Policy] = []
        for item in (x for group in facts.inventory.others.values() for x in group):
            if (item.api_version, item.kind) == ("networking.k8s.io/v1", "NetworkPolicy"):
                if spec := facts.read(item, ("spec",), _Spec):
                    policies.append((item, spec))
                else:
                    self._unreadable.add(item.namespace)
            elif item.kind.endswith("NetworkPolicy"):
                self._foreign["" if _is_cluster_wide(item) else item.namespace] = item
        self._selector_keys = {x for _, spec in policies for x in _keys(spec.pod_selector)}
        service = facts.inventory.services.get(facts.dns_service)
        pods = facts.inventory.selected_by(service) if service else []
        self._dns_labels = pods[0].metadata.labels if pods else None
        self._ports: dict[str, set[int | str]] = {x: {*y} for x, y in _USUAL_PORTS.items()}
        for port in service.spec.ports if service and pods else ():
            if port.port == 53 and port.protocol in self._ports:
                for own in pods[0].spec.ports:
                    if port.target_port in (own.name, own.container_port):
                        self._ports[port.protocol] |= {own.name, own.container_port}
                self._ports[port.protocol].add(port.target_port or 53)

        egress, ingress = ([x for x in policies if x[1].limits(y)] for y in ("Egress", "Ingress"))
        self._egress, self._ingress = _Index(egress), _Index(ingress)
        self._letting_out = {
            protocol: _Index([x for x in egress if self._lets_out(x, protocol)])
            for protocol in self._ports
        }
        at_home = (x for x in ingress if x[0].namespace == self._home)
        self._on_dns = [x for x in at_home if self._may_select_dns(x[1].pod_selector)]

    def blocking(self, client: DnsClient) -> Blocked | None:
        """What keeps it from the DNS pods."""
        if client.spec.host_network or client.other_resolver or client.unknown_resolvers:
            return None
        found = [x for x in (self._blocks_egress(client), self._blocks_ingress(client)) if x]
        if not found or self._is_in_doubt(found[0].policy, client.namespace):
            return None
        unmet = () if self._facts.live else client.labels.keys() - self._selector_keys
        if label := min(filter(_FOR_DNS.search, unmet), default=None):
            note = f"whether a policy from elsewhere gives DNS to {client}, by its label {label}"
            self._facts.unchecked.append(note)
            return None
        return max(found, key=lambda blocked: "UDP" in blocked.protocols)

    def shut_in_on_purpose(self, client: DnsClient) -> bool:
        """A policy of its own lets it reach nothing, or only the API server, by its address."""
        is_meant = False
        for _, spec in self._egress.selecting(client.namespace, client.labels):
            if not all(map(_is_to_api, spec.egress)):
                return False
            is_meant |= bool(spec.egress or _demands(spec.pod_selector))
        return is_meant

    def between(
        self,
        client: DnsClient,
        pod: Pod,
        number: int | None,
        protocol: str,
        most: int | None = None,
    ) -> Cause | None:
        """What keeps it from this port of the pod, unless `most` policies select either."""
        if client.spec.host_network or pod.spec.host_network or client.pod is pod or not number:
            return None
        names = (x.name for x in pod.spec.ports if x.container_port == number)
        wanted: set[int | str] = {number, *names}
        source, target = (client.namespace, client.labels), (pod.namespace, pod.metadata.labels)
        for way, index, own, other in (
            ("egress", self._egress, source, target),
            ("ingress", self._ingress, target, source),
        ):
            selecting = list(islice(index.selecting(*own), most))
            if len(selecting) == most:
                self._facts.unchecked.append(f"{way} rules, where {most} policies select one pod")
                continue
            rules = (x for _, y in selecting for x in (y.egress if way == "egress" else y.ingress))
            if not selecting or any(
                _covers(rule, protocol, wanted)
                and self._admits(rule.to if way == "egress" else rule.sources, own[0], *other)
                for rule in rules
            ):
                continue
            if self._is_in_doubt(policy := selecting[0][0], own[0]):
                continue
            who = client.item or f"a pod without labels in {client}"
            message = f"no {way} rule lets {who} reach {self._facts.owner_of(pod) or pod} on the "
            message += f"port {number}, if the cluster's network enforces policies"
            lasting = {key: x for key, x in other[1].items() if key not in ADDED_LABELS}
            peer = f"the pods with {label_text(lasting) or 'no labels'} in namespace {other[0]}"
            fix = f"add an {way} rule for the port {number} and {peer}"
            return blame("blocked-by-policy", policy, ("spec", way), message, fix)
        return None

    def _is_in_doubt(self, policy: Other, namespace: str) -> bool:
        if other := self._foreign.get(namespace) or self._foreign.get(""):
            note = f"{policy} blocks traffic, but {other.kind} {other.name} may allow it"
            self._facts.unchecked.append(note)
        kinds = (x for x in self._facts.partly_read if x.endswith("NetworkPolicy"))
        unread = not all(self._facts.knows(kind, namespace) for kind in kinds)
        return bool(other) or unread or policy.namespace in self._unreadable

    def _blocks_egress(self, client: DnsClient) -> Blocked | None:
        pod = client.namespace, client.labels
        if (first := next(self._egress.selecting(*pod), None)) is None:
            return None
        closed = tuple(
            x for x, index in self._letting_out.items() if not any(index.selecting(*pod))
        )
        return Blocked(first[0], "Egress", closed) if closed else None

    def _blocks_ingress(self, client: DnsClient) -> Blocked | None:
        labels = self._dns_labels or USUAL_DNS_LABELS
        if not any(spec.pod_selector.matches(labels) for _, spec in self._on_dns):
            return None
        rules = (rule for _, spec in self._on_dns for rule in spec.ingress)
        pod = client.namespace, client.labels
        usable = [x for x in rules if self._admits(x.sources, self._home, *pod)]
        closed = [x for x, y in self._ports.items() if not any(_covers(z, x, y) for z in usable)]
        return Blocked(self._on_dns[0][0], "Ingress", tuple(closed)) if closed else None

    def _lets_out(self, policy: _Policy, protocol: str) -> bool:
        rules = (x for x in policy[1].egress if _covers(x, protocol, self._ports[protocol]))
        home = policy[0].namespace
        return any(not x.to or any(self._may_be_dns(y, x, home) for y in x.to) for x in rules)

    def _may_be_dns(self, peer: _Peer, rule: _Rule, namespace: str) -> bool:
        if peer.ip_block:
            return _may_hold_pods(peer.ip_block.cidr, tuple(peer.ip_block.excepted))
        if peer.pod_selector and not self._may_select_dns(peer.pod_selector):
            return False
        if (selector := peer.namespace_selector) is None:
            return namespace == self._home
        labels, complete = self._namespace_labels(self._home)
        # Someone may have labelled it by hand, if the rule is meant for DNS at all.
        meant = rule.ports or peer.pod_selector or _mentions(selector, self._home, "dns")
        by_hand = not complete and bool(meant) and any(x != _NAME_LABEL for x in _keys(selector))
        return selector.matches(labels) or by_hand or _mentions(selector, "dns")

    def _may_select_dns(self, selector: LabelSelector) -> bool:
        if self._dns_labels is not None:
            return selector.matches(self._dns_labels) or _mentions(selector, "local-dns")
        return selector.matches(USUAL_DNS_LABELS) or _mentions(selector, "dns", "cluster-service")

    def _admits(self, peers: list[_Peer], home: str, namespace: str, labels: Labels) -> bool:
        """Whether the peers of a rule in `home` may hold a pod with this namespace and labels."""
        known, complete = self._namespace_labels(namespace)
        for peer in peers:
            if peer.ip_block:
                if _may_hold_pods(peer.ip_block.cidr, tuple(peer.ip_block.excepted)):
                    return True
                continue
            inside = namespace == home
            if selector := peer.namespace_selector:
                by_hand = not complete and any(x not in known for x in _keys(selector))
                inside = selector.matches(known) or by_hand
            if inside and (peer.pod_selector is None or peer.pod_selector.matches(labels)):
                return True
        return not peers

    def _namespace_labels(self, name: str) -> tuple[Labels, bool]:
        """Its labels, and whether it surely has no others."""
        item, facts = self._facts.inventory.namespaces.get(name), self._facts
        labels = {_NAME_LABEL: name} | (item.metadata.labels if item else {})
        return labels, facts.live and "Namespace" not in facts.partly_read


def _covers(rule: _Rule, protocol: str, wanted: set[int | str]) -> bool:
    numbers = [x for x in wanted if isinstance(x, int)]
    return not rule.ports or any(
        x.port is None
        or x.port in wanted
        or (isinstance(x.port, int) and any(x.port <= y <= x.end_port for y in numbers))
        for x in rule.ports
        if x.protocol == protocol
    )


def _is_to_api(rule: _Rule) -> bool:
    selectors = [x.pod_selector or x.namespace_selector for x in rule.to]
    by_name = selectors and all(x and _mentions(x, "apiserver") for x in selectors)
    return bool(by_name) or {x.port for x in rule.ports} - {443} == {6443}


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
