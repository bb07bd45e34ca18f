"""Whether a host name that does not resolve is a mistake.

Manifests are seldom all that a cluster holds, and a short name may be no host at all. So a name is
blamed only on evidence. Proof makes an error, a guess a warning, and mere absence nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from corepy.kube.model import Object, Service, key
from corepy_plugins.shared.public_names import has_public_ending

from ..causes.clients import DnsClient
from ..sources.facts import Facts
from ..sources.similar import Spellings, is_numbered, is_typo
from .mentions import Mention

_COMMON_PORTS = (80, 443, 3000, 8000, 8080, 8443)
_KEY_NOISE = re.compile(r"(?:host(?:name)?|addr(?:ess)?|ur[li]|endpoint|server|service|svc)s?")
_FEW = 5
"""A word or a port that more Services share points to none of them."""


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
    malformed: bool = False
    """It lacks `svc` or the namespace, or misspells the domain, so no cluster has it."""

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
    if "svc" in labels[1:4]:
        at = labels.index("svc", 2) if "svc" in labels[2:4] else 1
        ending = ".".join(labels[at + 1 :])
        usual = ending in ("", domain, "cluster.local")
        if not (usual or Spellings([domain]).typos(ending)):
            return []
        if at == 1:
            return [Reading("", labels[0], "", qualified=True, malformed=True)]
        endpoint = ".".join(labels[: at - 2])
        return [Reading(endpoint, labels[at - 2], labels[at - 1], True, malformed=not usual)]
    short = ".".join(labels).removesuffix(f".{domain}").split(".")
    malformed = len(short) < len(labels)
    public = not malformed and has_public_ending(host)
    match short:
        case [service] if not malformed:
            found = [Reading("", service, namespace)]
        case [first, second]:
            found = [Reading("", first, second), Reading(first, second, namespace)]
        case [endpoint, service, home] if home != "pod":
            found = [Reading(endpoint, service, home)]
        case _:
            found = []
    return [replace(x, public=public, malformed=malformed) for x in found]


class EvidenceFinder:
    def __init__(self, facts: Facts) -> None:
        self._facts, inventory = facts, facts.inventory
        self._services = inventory.services
        self._occupied = {x.namespace for x in self._services.values()} | {*inventory.workloads}
        self._namespaces = Spellings(self._occupied)
        self._operators = {
            (namespace, word)
            for namespace, items in facts.operated.items()
            for item in items
            for word in (item.name, item.kind.lower())
            if not facts.live
        }
        self._by_port: defaultdict[tuple[str, int | None], list[Service]] = defaultdict(list)
        self._by_words: defaultdict[tuple[str, str], list[Service]] = defaultdict(list)
        for service in self._services.values():
            for port in {x.port for x in service.spec.ports}:
                self._by_port[service.namespace, port].append(service)
            for tail in {*_tails(service.name)} - {""}:
                self._by_words[service.namespace, tail].append(service)

    def find(
        self, reading: Reading, mention: Mention, client: DnsClient, holder: Object, used: set[str]
    ) -> Evidence | None:
        """For a name in `holder`. `used` are the keys of the Services that the client names."""
        found = self._find(reading, mention, client, used)
        if found is None or self._facts.live:
            return found and replace(found, sure=found.sure or not mention.may_be_code)
        # A short name in a ConfigMap that no pod names may be read from any namespace.
        placed = client.item is not None or reading.qualified
        sure = found.sure and placed and self._facts.together(holder, found.meant)
        return replace(found, sure=sure)

    def _find(
        self, reading: Reading, mention: Mention, client: DnsClient, used: set[str]
    ) -> Evidence | None:
        facts = self._facts
        if service := self._services.get(reading.key):
            return Evidence(service, sure=True)
        if reading.malformed and (found := self._malformed(reading, mention, client)):
            return found
        if found := self._of_pod(reading, mention, client):
            return found
        # Any name of two or three labels can be read as a pod's under a Service.
        is_pod = (reading.namespace, reading.endpoint) in facts.pods_called
        if reading.endpoint and not (is_pod or reading.qualified or reading.public):
            return None
        if found := self._misspelled(reading, mention):
            return found
        if reading.public or self._left_to_operator(reading):
            return None
        if found := self._of_workload(reading, mention, client):
            return found
        if found := self._in_other_namespace(reading, mention, client):
            return found
        for service in self._guesses(reading, mention, client, used):
            if mention.of_pod or not service.selects(client.labels):
                return Evidence(service, sure=False)
        at_home = reading.namespace == client.namespace
        if facts.release and at_home and facts.release.of_dependency(reading.service):
            return Evidence(None, sure=False)
        if not reading.qualified or not reading.namespace or mention.may_be_code:
            return None
        near = (
            () if reading.namespace in self._occupied else self._namespaces.typos(reading.namespace)
        )
        if facts.live or any(is_typo(reading.namespace, x) for x in near):
            return Evidence(None, sure=False)
        return None

    def _malformed(self, reading: Reading, mention: Mention, client: DnsClient) -> Evidence | None:
        homes = self._facts.homes.get(reading.service, [])
        if not reading.namespace and not mention.port:
            # shop.svc.cluster.local may be a suffix, to which the program adds a name.
            is_suffix = reading.service in self._occupied or mention.may_be_code
            homes = [] if is_suffix else homes
        if not homes:
            return Evidence(None, sure=False) if reading.namespace in self._occupied else None
        home = client.namespace if client.namespace in homes else homes[0]
        return Evidence(self._services[key(home, reading.service)], sure=True)

    def _of_pod(self, reading: Reading, mention: Mention, client: DnsClient) -> Evidence | None:
        """A pod's name without its Service, or under a Service that the pod only expects."""
        facts, pods = self._facts, self._facts.inventory.pods
        if expecting := facts.under_subdomain.get((reading.namespace, reading.service)):
            other = any(facts.inventory.selecting(expecting[0]))
            return Evidence(None, other) if reading.endpoint or mention.of_pod or other else None
        pod = None if reading.endpoint else pods.get(reading.key)
        if pod is None and reading.qualified and reading.namespace not in self._occupied:
            near = pods.get(key(client.namespace, reading.service))
            pod = near if near and near.spec.subdomain == reading.namespace else None
        # Scripts complete a bare pod's name, and a pod knows its own.
        own = pod and client.item in (pod, facts.owner_of(pod))
        is_host = reading.qualified or (mention.port and not own)
        return Evidence(None, sure=True) if pod and is_host else None

    def _misspelled(self, reading: Reading, mention: Mention) -> Evidence | None:
        known, word = self._facts.service_names, reading.service
        names = known.typos(word) + [x for x in known.relatives(word) if _bare(x) == _bare(word)]
        pairs = [(key(reading.namespace, name), word, name) for name in names]
        if not reading.public and reading.namespace not in self._occupied:
            homes = self._namespaces.typos(reading.namespace)
            pairs += [(key(home, word), reading.namespace, home) for home in homes]
        for wanted, written, real in sorted(pairs, key=lambda pair: not is_typo(*pair[1:])):
            service, sure = self._services.get(wanted), is_typo(written, real)
            if service is None or is_numbered(written, real):
                continue
            any_port = reading.qualified or service.headless
            if sure and (any_port or _may_have_port(service, mention.port)):
                return Evidence(service, sure=not (mention.may_be_code or reading.public))
            # An operator's Services differ in their last word: -operator and -operated.
            if _may_have_port(service, mention.port) and not self._left_to_operator(reading):
                return Evidence(service, sure=False)
        return None

    def _left_to_operator(self, reading: Reading) -> bool:
        """Operators name Services after their resources: prometheus-operated, pg-rw."""
        words = reading.service.split("-")
        runs = ("-".join(words[a:b]) for b in range(len(words) + 1) for a in range(b))
        return any((reading.namespace, run) in self._operators for run in runs)

    def _of_workload(
        self, reading: Reading, mention: Mention, client: DnsClient
    ) -> Evidence | None:
        """It is the name of a workload, whose Service has another name, or which has none."""
        inventory, workload = self._facts.inventory, self._facts.workloads_called.get(reading.key)
        if not workload or workload is client.item or not (mention.port or reading.qualified):
            return None
        pods = inventory.pods_with(workload.namespace, workload.labels)[:1]
        services = [x for pod in pods for x in inventory.selecting(pod)]
        if fitting := [x for x in services if _has_port(x, mention.port)]:
            return Evidence(min(fitting, key=lambda x: x.headless), sure=not mention.in_file)
        containers = workload.spec.template.spec.containers
        listens = any(y.container_port == mention.port for x in containers for y in x.ports)
        return Evidence(None, sure=False) if listens else None

    def _in_other_namespace(
        self, reading: Reading, mention: Mention, client: DnsClient
    ) -> Evidence | None:
        """The client's namespace is known, and so is the Service's, and they do not fit."""
        facts = self._facts
        homes = facts.homes.get(reading.service, [])
        outside = reading.namespace not in self._occupied and not facts.live
        if outside:  # It may be installed there too, unless the client has one of its own.
            homes = [x for x in homes if x == client.namespace and reading.qualified]
        placed = reading.qualified or (client.item and facts.has_namespace(client.item))
        if not (placed and (mention.port or reading.qualified)) or len(homes) > _FEW:
            return None
        assumed = not (facts.live or facts.namespace_given) and facts.namespace
        found = (self._services[key(x, reading.service)] for x in homes if x != assumed)
        fitting = next((x for x in found if _may_have_port(x, mention.port)), None)
        sure = fitting and not outside and not mention.in_file and _has_port(fitting, mention.port)
        return Evidence(fitting, sure=bool(sure)) if fitting else None

    def _guesses(
        self, reading: Reading, mention: Mention, client: DnsClient, used: set[str]
    ) -> Iterator[Service]:
        """Services that a part of the name, the setting's key or the port points to."""
        namespace, word, port = reading.namespace, reading.service, mention.port
        release = (client.item.name if client.item else "").partition("-")[0] + "-"

        def is_foreign(service: Service) -> bool:
            """shop-db is db with the release's name in front; blog-db is another app's db."""
            return service.name.endswith(f"-{word}") and not service.name.startswith(release)

        relatives = (key(namespace, name) for name in self._facts.service_names.relatives(word))
        for service in filter(None, map(self._services.get, relatives)):
            # api-db is more likely the database of api than a wrong name for it.
            longer = len(word) > len(service.name)
            fits = _has_port(service, port) if longer else _may_have_port(service, port)
            numbered = is_numbered(word, service.name)
            if (
                fits
                and not numbered
                and not is_foreign(service)
                and not (longer and service.key in used)
            ):
                yield service
        if self._facts.operated.get(namespace) or mention.may_be_code or reading.qualified:
            return
        groups = [
            [x for x in found if _bare(x.name) == tail or x.name.startswith(release)]
            for tail in _tails(mention.key)
            if len(found := self._by_words.get((namespace, tail), ())) <= _FEW
        ]
        if port and port not in _COMMON_PORTS:
            groups.append(self._by_port.get((namespace, port), []))
        for group in groups:
            if len(group) <= _FEW and all(x.spec.selector == group[0].spec.selector for x in group):
                for service in sorted(group, key=lambda x: x.headless):
                    if (
                        service.key not in used
                        and _may_have_port(service, port)
                        and not is_foreign(service)
                    ):
                        yield service


def _has_port(service: Service, port: int | None) -> bool:
    return any(x.port == port for x in service.spec.ports)


def _may_have_port(service: Service, port: int | None) -> bool:
    """An ExternalName passes any port, and so does a headless Service that names none."""
    own = (x for each in service.spec.ports for x in (each.port, each.target_port))
    return port is None or port in own or service.is_alias or not service.spec.ports


def _tails(text: str) -> Iterator[str]:
    words = re.split(r"[-_.]", text)
    return (_bare("".join(words[at:])) for at in range(len(words)))


def _bare(words: str) -> str:
    """CART_SERVICE_ADDR and cartservice are both cart."""
    return _KEY_NOISE.sub("", re.sub(r"[^a-z0-9]", "", words.lower()))
