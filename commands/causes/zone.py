"""The facts as one `kubernetes` directive serves them, and what its options hide."""

from dataclasses import dataclass

from corepy import Directive
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import Object, Service, key
from corepy_plugins.kubernetes import names
from corepy_plugins.kubernetes.catalog import Catalog
from corepy_plugins.kubernetes.names import Query
from corepy_plugins.kubernetes.options import Options
from corepy_plugins.kubernetes.records import Records

from ..sources.corefile import Setup
from ..sources.facts import Facts
from .cause import Cause, blame, listed


@dataclass(frozen=True)
class ClusterZone:
    facts: Facts
    records: Records
    """The server's own record code, on a store that holds the facts."""
    directive: Directive
    setup: Setup

    @property
    def inventory(self) -> Inventory:
        return self.facts.inventory

    @property
    def catalog(self) -> Catalog:
        return self.records.catalog

    @property
    def options(self) -> Options:
        return self.catalog.options

    def is_imported(self, name: str) -> bool:
        """Whether it is in a zone of ServiceImports, where the cluster's own Services are not."""
        return self.records.zones.match(name) in self.options.multicluster

    def query_for(self, name: str) -> Query | None:
        zone = None if self.is_imported(name) else self.records.zones.match(name)
        return names.parse(name, zone, self.options.zonal) if zone else None

    def service_of(self, query: Query | None) -> Service | None:
        return self.inventory.services.get(key(query.namespace, query.service)) if query else None

    def blame_option(self, code: str, option: str, message: str, fix: str) -> Cause:
        written = self.directive.option(option) or self.directive
        place = self.setup.place(written)
        return Cause(code, message, fix, "Corefile", f"kubernetes {option}", place)


def hidden_namespace(cluster: ClusterZone, namespace: str) -> Cause | None:
    options, item = cluster.options, cluster.inventory.namespaces[namespace]
    if options.namespaces and namespace not in options.namespaces:
        message = f"the Corefile serves only the namespaces {listed(options.namespaces)}"
        return cluster.blame_option(
            "hidden-by-namespaces", "namespaces", message, f"add {namespace}"
        )
    if not options.namespace_labels.matches(item.metadata.labels):
        message = "the Corefile serves only namespaces with the labels "
        message += f"{options.namespace_labels.text}, which {namespace} lacks"
        fix = "label the namespace, or change namespace_labels"
        return blame("hidden-by-namespaces", item, ("metadata", "labels"), message, fix)
    return None


def hidden(cluster: ClusterZone, item: Object) -> Cause | None:
    if cause := hidden_namespace(cluster, item.namespace):
        return cause
    labels = cluster.options.labels
    if labels.matches(item.metadata.labels):
        return None
    message = f"the Corefile serves only objects with the labels {labels.text}, "
    message += f"which {item.name} lacks"
    fix = f"label the {item.kind}, or change the labels option"
    return blame("hidden-by-labels", item, ("metadata", "labels"), message, fix)


def hidden_endpoints(cluster: ClusterZone) -> Cause:
    message = "noendpoints is set, so headless Services and the addresses of pods have no records"
    return cluster.blame_option("hidden-by-noendpoints", "noendpoints", message, "remove it")
