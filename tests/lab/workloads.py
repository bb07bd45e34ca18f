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
    "plugin": "repeat, with a pass-through plugin in corepy's chain, so nothing is replayed",
}
DENIED = {"fresh": 1.0, "forward": 0.0}  # elsewhere 0.3 x 6 of every 0.3 x 8 + 0.7 x 2 questions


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


def questions(workload: str, services: int, chance: random.Random) -> Iterator[str]:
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
