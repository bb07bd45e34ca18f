"""The demo's application. Each of its pods looks names up from its own address, as in a cluster."""

import random
import threading
import time
from contextlib import suppress

import dns.exception
import dns.name
import dns.resolver

from corepy_commands.report.resolv_conf import ResolvConf

PODS = [
    # The namespace, the address in pods.yaml, and the names. `wbe` is a typo.
    ("default", "127.0.7.1", ["web", "db-0.db", "wbe"]),
    # Nobody meant the telemetry to leave the cluster.
    ("default", "127.0.7.2", ["db-0.db", "payments", "workers", "telemetry.example.net"]),
    ("default", "127.0.7.3", ["db-1.db", "zk.queue", "api.mail.example.org"]),
    # zk-2 is not ready, so it has no name.
    ("queue", "127.0.7.10", ["zk-1.zk", "zk-2.zk"]),
]


def run_pod(port: int, namespace: str, address: str, names: list[str]) -> None:
    search = ResolvConf.read().for_pod(namespace, "cluster.local.").search
    resolver = dns.resolver.Resolver(configure=False)
    resolver.port, resolver.nameservers, resolver.ndots = port, ["127.0.0.1"], 5
    resolver.search = [dns.name.from_text(domain) for domain in search]
    resolver.timeout = resolver.lifetime = 5
    while True:
        for name in names:
            with suppress(dns.exception.DNSException):
                resolver.resolve(name, search=True, source=address)
        time.sleep(random.uniform(3, 6))


def start(port: int) -> None:
    for pod in PODS:
        threading.Thread(target=run_pod, args=(port, *pod), daemon=True).start()
