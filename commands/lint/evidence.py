"""Whether a host name that does not resolve is a mistake.

Manifests are seldom all that a cluster holds, and a short name may be no host at all. So a name is
blamed only on evidence. Proof makes an error, a guess a warning, and mere absence nothing.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from corepy.kube.model import Object, Service, key

from ..causes.clients import DnsClient
from ..sources.facts import Facts
from ..sources.similar import Spellings, is_numbered, is_typo
from .guesses import FEW, Guesser, bare, has_port, may_have_port
from .mentions import Mention, is_host_key
from .readings import Reading

_FOLDERS_UP = 3
_SURELY_A_HOST = re.compile(r"(?:host(?:name)?|addr(?:ess)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    """That a name is a mistake, and which Service it was meant to be."""

    meant: Service | None
    sure: bool


class EvidenceFinder:
    def __init__(self, facts: Facts, named: set[str]) -> None:
        self._facts, self._guesser, inventory = facts, Guesser(facts, named), facts.inventory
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
        return replace(found, sure=sure) if found.sure or _are_near(holder, found.meant) else None

    def _find(
        self, reading: Reading, mention: Mention, client: DnsClient, used: set[str]
    ) -> Evidence | None:
        facts, word = self._facts, reading.service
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
        if found := _unless_sibling(self._misspelled(reading, mention), word, used):
            return found
        found = None if reading.public else self._of_workload(reading, mention, client)
        if reading.public or self._left_to_operator(reading):
            return replace(found, sure=False) if found and found.meant else None
        if found:
            return found
        if found := self._in_other_namespace(reading, mention, client):
            # A file may list it for each namespace that it could be installed in.
            return None if mention.in_file and found.meant and found.meant.key in used else found
        if swapped := reading.qualified and self._services.get(key(word, reading.namespace)):
            return Evidence(swapped, sure=False)
        for service in self._guesser.guesses(reading, mention, client, used):
            # A pod's own Service is seldom meant, unless it is the same name with more in front.
            is_same = mention.scheme and mention.port_is_written and service.name.endswith(word)
            if mention.of_pod or is_same or not service.selects(client.labels):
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
        if not (reading.namespace or mention.port or ".." in mention.host):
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
        longer = () if mention.may_be_code else known.relatives(word)
        names = known.typos(word) + [x for x in longer if bare(x) == bare(word)]
        names += [word.replace("_", "-")] * ("_" in word)
        pairs = [(key(reading.namespace, name), word, name) for name in names]
        if not reading.public and reading.namespace not in self._occupied:
            homes = self._namespaces.typos(reading.namespace)
            pairs += [(key(home, word), reading.namespace, home) for home in homes]
        for wanted, written, real in sorted(pairs, key=lambda pair: not is_typo(*pair[1:])):
            service, sure = self._services.get(wanted), is_typo(written, real)
            if service is None or is_numbered(written, real):
                continue
            any_port = reading.qualified or service.headless
            if sure and (any_port or may_have_port(service, mention.port)):
                return Evidence(service, sure=not (mention.may_be_code or reading.public))
            # An operator's Services differ in their last word: -operator and -operated.
            is_plain = sure and not mention.in_file and (mention.scheme or is_host_key(mention.key))
            fits = is_plain or may_have_port(service, mention.port)
            if fits and not self._left_to_operator(reading):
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
        if not workload or workload is client.item or not _is_address(reading, mention):
            return None
        pods = inventory.pods_with(workload.namespace, workload.labels)[:1]
        services = [x for pod in pods for x in inventory.selecting(pod)]
        if fitting := [x for x in services if has_port(x, mention.port)]:
            return Evidence(min(fitting, key=lambda x: x.headless), sure=not mention.in_file)
        numbers = {x.container_port for x in workload.spec.template.spec.ports}
        if mention.port in numbers or (numbers and not mention.port):
            return Evidence(None if mention.port else next(iter(services), None), sure=False)
        return None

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
        if not (placed and _is_address(reading, mention)) or len(homes) > FEW:
            return None
        assumed = not (facts.live or facts.namespace_given) and facts.namespace
        found = (self._services[key(x, reading.service)] for x in homes if x != assumed)
        fitting = next((x for x in found if may_have_port(x, mention.port)), None)
        sure = fitting and not outside and not mention.in_file and has_port(fitting, mention.port)
        return Evidence(fitting, sure=bool(sure)) if fitting else None


def _unless_sibling(typo: Evidence | None, word: str, used: set[str]) -> Evidence | None:
    """Beside a name that is in use, a like one may be another Service's: das-api and dbs-api."""
    if not (typo and typo.meant and typo.meant.key in used):
        return typo
    has_other_letter = len(word) == len(typo.meant.name) and sorted(word) != sorted(typo.meant.name)
    return replace(typo, sure=not has_other_letter) if typo.sure else None


def _is_address(reading: Reading, mention: Mention) -> bool:
    is_setting = not mention.in_file and _SURELY_A_HOST.search(mention.key)
    return bool(mention.port or reading.qualified or is_setting)


def _are_near(one: Object, other: Object | None) -> bool:
    """In a large repository, some Service far away always has a like name."""
    if not (one.origin and other and other.origin) or one.origin.file == other.origin.file:
        return True
    first, second = (Path(x.file).parents[:_FOLDERS_UP] for x in (one.origin, other.origin))
    return not {*first}.isdisjoint(second)
