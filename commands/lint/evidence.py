"""Whether a host name that does not resolve is surely a mistake.

Manifests are seldom all that a cluster holds, and a short name may be no host at all. So a name is
blamed only on evidence, such as a Service that it was plainly meant to be.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse

from corepy.kube.model import Other, Service, key
from corepy_plugins.shared.public_names import has_public_ending

from ..causes.clients import DnsClient
from ..causes.selectors import may_make_pods
from ..sources.facts import Facts
from ..sources.similar import Spellings
from .mentions import Mention

_COMMON_PORTS = (80, 443, 3000, 8000, 8080, 8443)
_KEY_NOISE = re.compile(r"(?:host(?:name)?|addr(?:ess)?|ur[li]|endpoint|server|service|svc)s?")


@dataclass(frozen=True)
class Reading:
    """One way to take a host name as a cluster name."""

    endpoint: str
    service: str
    namespace: str
    qualified: bool = False
    """It has `svc` or the cluster's domain, so it can be nothing else."""
    public: bool = False
    """It can as well be a public name."""

    @property
    def key(self) -> str:
        return key(self.namespace, self.service)


@dataclass(frozen=True)
class Evidence:
    """That a name is a mistake, and which Service it was meant to be."""

    meant: Service | None
    sure: bool


def readings(host: str, namespace: str, domain: str) -> list[Reading]:
    """`domain` has no final dot."""
    labels = [x for x in host.removesuffix(".").split(".") if not x.startswith("_")]
    if "svc" in labels[2:4]:
        at = labels.index("svc", 2)
        ending = ".".join(labels[at + 1 :])
        if ending in ("", domain, "cluster.local") or Spellings([domain]).typos(ending):
            return [
                Reading(".".join(labels[: at - 2]), labels[at - 2], labels[at - 1], qualified=True)
            ]
        return []
    short = ".".join(labels).removesuffix(f".{domain}").split(".")
    public = len(short) == len(labels) and has_public_ending(host)
    match short:
        case [service] if len(labels) == 1:
            return [Reading("", service, namespace)]
        case [first, second] if second != "svc":
            return [
                Reading("", first, second, public=public),
                Reading(first, second, namespace, public=public),
            ]
        case [endpoint, service, home] if home != "pod":
            return [Reading(endpoint, service, home, public=public)]
    return []


class EvidenceFinder:
    def __init__(self, facts: Facts) -> None:
        self._facts, inventory = facts, facts.inventory
        self._services = inventory.services
        self._occupied = {x.namespace for x in self._services.values()} | {*inventory.workloads}
        self._namespaces = Spellings(self._occupied)
        others = [x for group in inventory.others.values() for x in group]
        self._operated: defaultdict[str, list[Other]] = defaultdict(list)
        for item in filter(may_make_pods, others):
            self._operated[item.namespace].append(item)
        self._services_may_come = facts.role_that_may("services", "create")
        self._by_port: defaultdict[tuple[str, int | None], list[Service]] = defaultdict(list)
        self._by_words: defaultdict[tuple[str, str], list[Service]] = defaultdict(list)
        for service in self._services.values():
            for port in {x.port for x in service.spec.ports}:
                self._by_port[service.namespace, port].append(service)
            words = service.name.split("-")
            for tail in {_bare("".join(words[at:])) for at in range(len(words))} - {""}:
                self._by_words[service.namespace, tail].append(service)

    def find(
        self, reading: Reading, mention: Mention, client: DnsClient, in_use: set[str]
    ) -> Evidence | None:
        """For a Service that does not exist. `in_use` are those that the client names."""
        operated = self._left_to_operator(reading)
        if not reading.endpoint and (pod := self._facts.inventory.pods.get(reading.key)):
            # Scripts complete a bare pod's name, and a pod knows its own.
            own = client.item in (pod, self._facts.owner_of(pod))
            sure = reading.qualified or (mention.port and not own)
            return Evidence(None, sure=True) if sure else None
        for service in self._misspelled(reading):
            # An operator's Services differ in their last word: -operator and -operated.
            last, usual = (x.rpartition("-")[2] for x in (reading.service, service.name))
            if operated and last != usual and usual not in (last[:-1], last[1:]):
                continue
            if reading.qualified or _has_port(service, mention.port):
                return Evidence(service, sure=True)
        if reading.public or operated:
            return None
        if elsewhere := self._in_other_namespace(reading, mention, client):
            return Evidence(elsewhere, sure=True)
        for service in self._replaced(reading, mention, client):
            unused = reading.qualified or service.key not in in_use
            if unused and not service.selects(client.labels) and _has_port(service, mention.port):
                return Evidence(service, sure=True)
        missing = self._is_complete(reading) and not mention.may_be_code
        return Evidence(None, self._facts.live) if missing else None

    def _left_to_operator(self, reading: Reading) -> bool:
        """Operators name Services after their resources: prometheus-operated, pg-rw."""
        operated = () if self._facts.live else self._operated.get(reading.namespace, ())
        words = f"-{reading.service}-"
        return any(f"-{x}-" in words for item in operated for x in (item.name, item.kind.lower()))

    def _misspelled(self, reading: Reading) -> Iterator[Service]:
        known, word = self._facts.service_names, reading.service
        names = known.typos(word) + [x for x in known.relatives(word) if _bare(x) == _bare(word)]
        keys = [key(reading.namespace, name) for name in names]
        if not reading.public and reading.namespace not in self._occupied:
            keys += [key(x, reading.service) for x in self._namespaces.typos(reading.namespace)]
        return (self._services[x] for x in keys if x in self._services)

    def _in_other_namespace(
        self, reading: Reading, mention: Mention, client: DnsClient
    ) -> Service | None:
        """The client's namespace is known, and so is the Service's, and they do not fit."""
        facts = self._facts
        homes = facts.homes.get(reading.service, [])
        outside = reading.namespace not in self._occupied and not facts.live
        if outside:  # It may be installed there too, unless the client has one of its own.
            homes = [x for x in homes if x == client.namespace and reading.qualified]
        assumed = not (facts.live or facts.namespace_given) and facts.namespace
        if client.item is None and not reading.qualified:
            return None
        if assumed == reading.namespace and not reading.qualified:
            return None
        found = (self._services[key(x, reading.service)] for x in homes if x != assumed)
        fitting = (x for x in found if _has_port(x, mention.port))
        return next(fitting, None) if mention.port or reading.qualified else None

    def _replaced(self, reading: Reading, mention: Mention, client: DnsClient) -> Iterator[Service]:
        """Services that the name, the setting's key or the port points to."""
        namespace, word = reading.namespace, reading.service
        release = (client.item.name if client.item else "").partition("-")[0] + "-"

        def is_foreign(service: Service) -> bool:
            """shop-db is db with the release's name in front; blog-db is another app's db."""
            return service.name.endswith(f"-{word}") and not service.name.startswith(release)

        relatives = (key(namespace, name) for name in self._facts.service_names.relatives(word))
        yield from filterfalse(is_foreign, filter(None, map(self._services.get, relatives)))
        if self._operated.get(namespace) or mention.may_be_code:
            return
        words = re.split(r"[-_.]", mention.key)
        groups = [
            [
                service
                for service in self._by_words.get((namespace, tail), ())
                if _bare(service.name) == tail or service.name.startswith(release)
            ]
            for tail in (_bare("".join(words[at:])) for at in range(len(words)))
        ]
        if mention.port and mention.port not in _COMMON_PORTS:
            groups.append(self._by_port.get((namespace, mention.port), []))
        for found in groups:
            if all(x.spec.selector == found[0].spec.selector for x in found):
                yield from filterfalse(is_foreign, sorted(found, key=lambda x: x.headless))

    def _is_complete(self, reading: Reading) -> bool:
        """Whether the input seems to hold all the Services of the namespace."""
        if self._facts.live or not reading.qualified:
            return reading.qualified
        more = self._services_may_come or self._operated.get(reading.namespace)
        return reading.namespace in self._occupied - {"kube-system"} and not more


def _has_port(service: Service, port: int | None) -> bool:
    """A headless Service or an ExternalName passes any port."""
    ports = [x.port for x in service.spec.ports]
    return port is None or port in ports or service.is_alias or service.headless


def _bare(words: str) -> str:
    """CART_SERVICE_ADDR and cartservice are both cart."""
    return _KEY_NOISE.sub("", re.sub(r"[^a-z0-9]", "", words.lower()))
