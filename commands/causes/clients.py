"""A pod as a DNS client: the resolv.conf and the hosts file that the kubelet gives it."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from corepy.kube.hosts import canonical, fits
from corepy.kube.manifests.derive import is_helm_test
from corepy.kube.model import FieldPath, Labels, Pod, PodSpec, Workload
from corepy.kube.model.workloads import WorkloadSpec
from corepy_plugins.kubernetes import names

from ..sources.facts import Facts
from .cause import Cause, blame, listed


@dataclass(eq=False)
class DnsClient:
    """Without an `item`, it is a pod with no labels and the usual settings."""

    facts: Facts
    namespace: str
    item: Pod | Workload | None = None

    def __str__(self) -> str:
        return str(self.item or f"namespace {self.namespace}")

    @property
    def spec_path(self) -> FieldPath:
        item = self.item
        return (*item.spec_path, "template", "spec") if isinstance(item, Workload) else ("spec",)

    @cached_property
    def spec(self) -> PodSpec:
        if isinstance(self.item, Workload):
            return self.item.spec.template.spec
        return self.item.spec if self.item else PodSpec()

    @cached_property
    def pod(self) -> Pod | None:
        if not isinstance(self.item, Workload):
            return self.item
        pods = self.facts.inventory.pods_with(self.namespace, self.item.selector.match_labels)
        return next((x for x in pods if not x.finished and self.item.owns(x)), None)

    @property
    def labels(self) -> Labels:
        if self.pod:
            return self.pod.metadata.labels
        return self.item.labels if isinstance(self.item, Workload) else {}

    @property
    def uses_node_resolver(self) -> bool:
        policy = self.spec.dns_policy or "ClusterFirst"
        return policy == "Default" or (policy == "ClusterFirst" and self.spec.host_network)

    @property
    def other_resolver(self) -> str:
        """What it asks in place of the cluster's DNS, if it surely does."""
        servers = self.spec.nameservers
        if self.uses_node_resolver:
            return "the node's resolver"
        public = all(canonical(x) and ipaddress.ip_address(x).is_global for x in servers)
        return listed(servers) if self.spec.dns_policy == "None" and public else ""

    @property
    def unknown_resolvers(self) -> list[str]:
        """Name servers of its own, which may or may not know the cluster's names."""
        servers = self.spec.nameservers
        service = self.facts.inventory.services.get(self.facts.dns_service)
        if self.uses_node_resolver:
            return servers
        if self.spec.dns_policy != "None" or self.other_resolver:
            return []
        return [] if service and servers[0] in service.spec.cluster_ips else servers

    def option(self, name: str) -> str | None:
        options = reversed(self.spec.dns_config.options if self.spec.dns_config else ())
        return next((str(x.value) for x in options if x.name == name), None)

    @property
    def ndots(self) -> int:
        written = self.option("ndots") or ""
        if written.isascii() and written.isdigit():
            return min(int(written[:9]), 15)
        return 5 if self._has_cluster_search else 1

    @property
    def _has_cluster_search(self) -> bool:
        return not self.uses_node_resolver and self.spec.dns_policy != "None"

    def search_path(self, name: str, domain: str) -> list[str]:
        """The names that its resolver tries, in order."""
        if name.endswith("."):
            return [name]
        usual = [names.under(f"{self.namespace}.svc", domain), names.under("svc", domain), domain]
        own = [x.lower().removesuffix(".") + "." for x in self.spec.searches]
        searched = [names.under(name, x) for x in (usual if self._has_cluster_search else []) + own]
        first = name.count(".") >= self.ndots
        tried = [f"{name}.", *searched] if first else [*searched, f"{name}."]
        fitting = [x for x in dict.fromkeys(tried) if fits(x)]
        return fitting or [f"{name}."]

    def in_hosts_file(self, name: str, domain: str) -> list[str]:
        """The addresses that its /etc/hosts gives the name, even before the pod is ready."""
        found = [x.ip for x in self.spec.host_aliases if name in map(str.lower, x.hostnames)]
        # Each pod of a StatefulSet knows only itself.
        is_one = not isinstance(self.item, Workload) or self.item.pod_count == 1
        if (pod := self.pod) and (is_one or self.spec.hostname) and not self.spec.host_network:
            own, subdomain = pod.spec.hostname or pod.name, pod.spec.subdomain
            whole = f"{own}.{subdomain}.{self.namespace}.svc.{domain[:-1]}"
            found += pod.addresses if name == own or (subdomain and name == whole) else []
        if name == "localhost" and self.item:
            found += ["127.0.0.1", "::1"]
        return list(filter(None, map(canonical, found)))

    def policy_fault(self, name: str) -> Cause:
        """For a cluster name that goes to the `other_resolver`."""
        assert self.item
        spec, policy = self.spec, self.spec.dns_policy or "ClusterFirst"
        why = f"dnsPolicy is {policy}"
        if policy == "ClusterFirst":
            why = "hostNetwork is true and dnsPolicy is ClusterFirst, the default"
        message = f"{why}, so the cluster name {name} goes to {self.other_resolver}, "
        message += "which does not know it"
        fix = "set dnsPolicy: ClusterFirst" + ("WithHostNet" if spec.host_network else "")
        path = (*self.spec_path, "dnsPolicy" if spec.dns_policy else "hostNetwork")
        return blame("host-network-dns-policy", self.item, path, message, fix)

    def search_fault(self, whole: str) -> Cause:
        """For a name that a pod with the usual search path finds as `whole`."""
        assert self.item
        message = f"dnsPolicy is None, and no search domain of dnsConfig leads to {whole}"
        fix = f"ask for {whole}, or add its domain to dnsConfig.searches"
        return blame("not-in-search-path", self.item, (*self.spec_path, "dnsConfig"), message, fix)


def all_clients(facts: Facts) -> Iterator[DnsClient]:
    """Each workload, and each pod that none of them made."""
    workloads = [x for group in facts.inventory.workloads.values() for x in group]
    cron_jobs = {x.key for x in workloads if x.kind == "CronJob"}
    items: list[Pod | Workload] = [
        x
        for x in workloads
        if not any(f"{y.name}.{x.namespace}" in cron_jobs for y in x.metadata.owner_references)
    ]
    for item in (x for group in facts.inventory.others.values() for x in group):
        # Such as a Rollout. A ReplicaSet here is one that a dump shows under its Deployment.
        if item.template and item.kind not in ("CronJob", "ReplicaSet"):
            spec = WorkloadSpec(template=item.template)
            items.append(
                Workload(kind=item.kind, metadata=item.metadata, origin=item.origin, spec=spec)
            )
    pods = facts.inventory.pods.values()
    items += [x for x in pods if not (facts.made_up(x) or x.finished or facts.owner_of(x))]
    return (DnsClient(facts, x.namespace, x) for x in items if not is_helm_test(x))
