"""The cluster and the questions of the benchmark."""

import random
from collections.abc import Iterator

import objects

WORKLOADS = {
    "repeat": "what pods ask again and again: Services, search-path misses, outside names",
    "logged": "the same with the log plugin on",
    "tcp": "the same over TCP",
    "fresh": "cluster names that nobody has asked before",
    "forward": "outside names that nobody has asked before",
    "churn": "repeat, while 100 endpoint changes a second arrive",
    "plugin": "repeat, with a plugin in corepy's chain that sees every query and reads the client",
    "control": "repeat, with control's journal on in corepy",
    "up": "repeat, with ingress, control's objects and a fault in one namespace of twenty",
    "big": "A and SRV of one headless Service with 1,000 endpoints",
    "neighbours": "up, while 100 other namespaces each have an `outside` fault and records",
}
# Elsewhere 0.3 x 6 of every 0.3 x 8 + 0.7 x 2 questions.
DENIED = {"fresh": 1.0, "forward": 0.0, "big": 0.0}
CLIENT = "127.0.54.2"
"""In `up` and `neighbours`, the queries come from this pod, in the namespace ns1."""
NEIGHBOURS = 100


def cluster_objects(count: int, start: int = 0) -> Iterator[objects.Object]:
    """Services START to COUNT, of five endpoints each, in 20 namespaces; a fifth are headless."""
    if not start:
        yield from (objects.namespace(f"ns{n}") for n in range(20))
    for n in range(start, count):
        ip = "None" if n % 5 == 0 else f"10.96.{1 + n // 250}.{1 + n % 250}"
        yield objects.service(f"ns{n % 20}/app{n}", ip, "http:80")
        yield endpoints_of(n)


def endpoints_of(n: int, generation: int = 0) -> objects.Object:
    """In each GENERATION one of the five pods has another address."""
    firsts = [100, 101, 102, 103, 104 + generation % 100]
    hosts = [f"10.{first}.{n // 250}.{1 + n % 250}" for first in firsts]
    pods = [objects.endpoint(host, f"app{n}-{k}") for k, host in enumerate(hosts)]
    return objects.endpoint_slice(f"ns{n % 20}/app{n}", "http:80", pods)


def big_service(endpoints: int = 1000) -> Iterator[objects.Object]:
    yield objects.service("ns0/big", "None", "http:80")
    for part in range(endpoints // 100):
        pods = [objects.endpoint(f"10.200.{part}.{n + 1}", f"big-{part}-{n}") for n in range(100)]
        item = objects.endpoint_slice("ns0/big", "http:80", pods)
        item["metadata"]["name"] = f"big-{part}"
        yield item


def dev_cluster(faulty_names: str) -> Iterator[objects.Object]:
    """A pod and an Ingress in each namespace, and a fault for the pods of ns0."""
    for n in range(20):
        yield objects.pod(f"ns{n}/client", f"127.0.54.{n + 1}")
        backend = {"service": {"name": f"app{n}", "port": {"number": 80}}}
        yield {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": objects.meta(f"ns{n}/web"),
            "spec": {"defaultBackend": backend, "rules": [{"host": f"web{n}.localtest.me"}]},
        }
    yield {
        "apiVersion": "corepy.test/v1",
        "kind": "DNSFault",
        "metadata": objects.meta("ns0/outage"),
        "spec": {"name": faulty_names, "rcode": "SERVFAIL"},
    }


def neighbours() -> Iterator[objects.Object]:
    for n in range(NEIGHBOURS):
        yield objects.namespace(f"test{n}")
        yield objects.pod(f"test{n}/client", f"127.0.55.{n + 1}")


def neighbours_rules() -> Iterator[objects.Object]:
    """Each is cut off from the outside, and overrides a name that the client asks for too."""
    for n in range(NEIGHBOURS):
        fault = {"name": "*", "outside": True, "rcode": "REFUSED"}
        records = {"records": [f"site{n}.example.com A 192.0.2.9", "api.pay.example A 192.0.2.9"]}
        for kind, spec in (("DNSFault", fault), ("DNSRecord", records)):
            metadata = objects.meta(f"test{n}/rules")
            yield {"apiVersion": "corepy.test/v1", "kind": kind, "metadata": metadata, "spec": spec}


def questions(workload: str, services: int, chance: random.Random) -> Iterator[str]:
    if workload == "big":
        yield from (f"big.ns0.svc.cluster.local {kind}" for kind in ("A", "SRV"))
        return
    if workload in ("fresh", "forward"):
        suffix = "ns1.svc.cluster.local" if workload == "fresh" else "example.com"
        yield from (f"h{chance.getrandbits(48):x}.{suffix} A" for _ in range(1_500_000))
        return
    for _ in range(20_000):
        n = chance.randrange(services)
        home = f"ns{n % 20}.svc.cluster.local"
        names = [f"app{n}.{home}"]
        if chance.random() < 0.3:
            outside = f"site{n % 200}.example.com"
            search = (home, "svc.cluster.local", "cluster.local")
            names = [*(f"{outside}.{suffix}" for suffix in search), outside]
        yield from (f"{name} {kind}" for name in names for kind in ("A", "AAAA"))
