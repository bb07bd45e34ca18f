"""Two controllers, and short ways to write what claims their hosts."""

from tests.lab.objects import meta, service
from tests.support.dns_objects import GATEWAY_API

NGINX = service("edge/nginx", "10.96.0.80", "http:80", {"app.kubernetes.io/name": "ingress-nginx"})
PROXY = service("edge/main", "10.96.0.81", "http:80", {f"{GATEWAY_API}/gateway-name": "main"})
BY_NGINX, BY_PROXY, OUTSIDE = ["10.96.0.80"], ["10.96.0.81"], ["127.0.0.1"]
OUTSIDE_RECORDS = {
    "A": "127.0.0.1",
    "AAAA": "::1",
    "HTTPS": "1 . ipv4hint=127.0.0.1",
    "CNAME": "elsewhere.test.",
    "TXT": '"token"',
    "NS": "ns.test.",
    "SOA": "ns.test. admin.test. 1 2 3 4 5",
}


def with_spec(item, **fields):
    return item | {"spec": item["spec"] | fields}


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def named(item, hostnames, prefix="external-dns.alpha.kubernetes.io"):
    return with_metadata(item, annotations={f"{prefix}/hostname": hostnames})


def made_in(year, item):
    return with_metadata(item, creationTimestamp=f"{year}-01-01T00:00:00Z")


def listening(key, *listeners, kind="Gateway", **spec):
    """The listeners are called l0, l1 and so on, and take HTTP from all namespaces on port 80."""
    usual = {"port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}}
    spec["listeners"] = [usual | {"name": f"l{at}"} | own for at, own in enumerate(listeners)]
    spec |= {"gatewayClassName": "any"} if kind == "Gateway" else {}
    return {"apiVersion": f"{GATEWAY_API}/v1", "kind": kind, "metadata": meta(key), "spec": spec}


def alias(key, name):
    spec = {"type": "ExternalName", "externalName": name}
    return {"apiVersion": "v1", "kind": "Service", "metadata": meta(key), "spec": spec}


def pod(key, address, **spec):
    parts = {"metadata": meta(key), "spec": spec, "status": {"podIP": address}}
    return {"apiVersion": "v1", "kind": "Pod", **parts}


async def answers(server, names, **how):
    return {name: (await server.ask(name, **how)).values for name in names}
