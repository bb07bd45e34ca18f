"""The facts as one `kubernetes` directive sees them."""

from dataclasses import dataclass

from corepy import Directive
from corepy.kube.manifests.inventory import Inventory
from corepy.kube.model import Service, key
from corepy_plugins.kubernetes import names
from corepy_plugins.kubernetes.catalog import Catalog
from corepy_plugins.kubernetes.names import Query
from corepy_plugins.kubernetes.options import Options
from corepy_plugins.kubernetes.records import Records

from .cause import Cause
from .corefile import Setup
from .facts import Facts


@dataclass(frozen=True)
class Cluster:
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
