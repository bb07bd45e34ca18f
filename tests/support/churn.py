"""Seeded random changes to a cluster, and every question whose answer they can change."""

import random

import dns.reversename

from tests.lab import objects

NAMES = [f"app{number}" for number in range(5)]
HOSTNAMES = ["a", "b", "c"]
ADDRESSES = [f"10.203.0.{number}" for number in range(1, 9)]


class Churn:
    """Services, slices and pods in one namespace. Give it a cluster of its own."""

    def __init__(self, api, namespace, seed):
        self.api, self.namespace, self.chance = api, namespace, random.Random(seed)
        self.existing = {}
        self._cluster_ips = set()

    def step(self):
        """Create, update or delete one object."""
        make = self.chance.choice([self._service, self._slice, self._slice, self._pod])
        item = make(f"{self.namespace}/{self.chance.choice(NAMES)}")
        key = (item["kind"], item["metadata"]["name"])
        if key not in self.existing:
            self.api.create(item)
            self.existing[key] = item
            self._cluster_ips.update(self.api.get(item).get("spec", {}).get("clusterIPs", ()))
        elif self.chance.random() < 0.3:
            self.api.delete(self.existing.pop(key))
        elif item["kind"] == "Service":
            self.api.patch(item, {"spec": {"ports": item["spec"]["ports"]}})
        elif item["kind"] == "EndpointSlice":
            self.api.patch(item)

    def questions(self):
        home = f"{self.namespace}.svc.cluster.local"
        for name in NAMES:
            yield f"{name}.{home}", "A"
            yield f"_http._tcp.{name}.{home}", "SRV"
            yield from ((f"{host}.{name}.{home}", "A") for host in HOSTNAMES)
        for address in ADDRESSES:
            yield f"{address.replace('.', '-')}.{self.namespace}.pod.cluster.local", "A"
        for address in [*ADDRESSES, *sorted(self._cluster_ips - {"None"})]:
            yield dns.reversename.from_address(address).to_text(), "PTR"

    def answers(self, server):
        replies = {question: server.ask(*question) for question in self.questions()}
        return {
            question: (
                reply.rcode().name,
                sorted(record.to_text() for rrset in reply.answer for record in rrset),
            )
            for question, reply in replies.items()
        }

    def _ports(self):
        return f"http:{self.chance.choice([80, 8080])}"

    def _service(self, key):
        return objects.service(key, self.chance.choice(["None", "None", ""]), self._ports())

    def _slice(self, key):
        endpoints = [
            objects.endpoint(
                address, ready=self.chance.random() < 0.8, hostname=self.chance.choice(HOSTNAMES)
            )
            for address in self.chance.sample(ADDRESSES, self.chance.randint(1, 3))
        ]
        return objects.endpoint_slice(key, self._ports(), endpoints, self.chance.choice("ab"))

    def _pod(self, key):
        return objects.pod(key, self.chance.choice(ADDRESSES))
