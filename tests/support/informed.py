"""What the drills on the API server share: a Corefile, and Services that are quick to make."""

from tests.lab import objects
from tests.support.server import eventually

STALE = "coredns_kubernetes_stale_seconds"
LISTS = "coredns_kubernetes_lists_total"
ADDRESS = "10.202.0.1"


def corefile(*options, extra=""):
    lines = "\n".join(options)
    return f""". {{
        ready READY
        prometheus METRICS
        cache 30
        kubernetes cluster.local in-addr.arpa {{
            {lines}
        }}
        {extra}
    }}"""


def through(cluster, relay):
    """The option that makes corepy reach the cluster through the relay."""
    return f"kubeconfig {cluster.kubeconfig({'token': cluster.reader_token}, server=relay.url)}"


def wait_until_live(server):
    eventually(lambda: server.get("READY", "/ready")[0] == 200, 30)
    eventually(lambda: server.metric(STALE) == 0, 30)
    return server


class App:
    """A headless Service with one endpoint, created at once."""

    def __init__(self, api, namespace, name, labels=None):
        key = f"{namespace}/{name}"
        self.api, self.name = api, f"{name}.{namespace}.svc.cluster.local"
        self.service = objects.service(key, "None", "http:80", labels)
        endpoints = [objects.endpoint(ADDRESS)]
        self.slice = objects.endpoint_slice(key, "http:80", endpoints, labels=labels)
        api.create(self.service)
        api.create(self.slice)

    def delete(self):
        self.api.delete(self.service)
        self.api.delete(self.slice)

    def is_served_by(self, server):
        return server.values(self.name) == [ADDRESS]

    def is_denied_by(self, server):
        return server.rcode(self.name) == "NXDOMAIN"
