"""The Services that a name which does not resolve may have been meant for."""

import re
from collections import defaultdict
from collections.abc import Iterator

from corepy.kube.model import Service, key

from ..causes.clients import DnsClient
from ..causes.pods.selectors import COMMON_PORTS, selects_nothing
from ..sources.facts import Facts
from ..sources.similar import is_numbered
from .mentions import Mention
from .readings import Reading

_KEY_NOISE = re.compile(r"(?:host(?:name)?|addr(?:ess)?|ur[li]|endpoint|server|service|svc)s?")
FEW = 5
"""A word or a port that more Services share points to none of them."""


class Guesser:
    def __init__(self, facts: Facts, named: set[str]) -> None:
        """`named` are the keys of the Services that any client names."""
        self._facts, self._named, self._services = facts, named, facts.inventory.services
        self._by_port: defaultdict[tuple[str, int | None], list[Service]] = defaultdict(list)
        self._by_words: defaultdict[tuple[str, str], list[Service]] = defaultdict(list)
        self._by_ends: defaultdict[tuple[str, str, str], list[Service]] = defaultdict(list)
        """By the first and the last word of their names, or by no first and the last two."""
        for service in self._services.values():
            for port in service.spec.ports[:1]:  # The others are often for metrics and the like.
                self._by_port[service.namespace, port.port].append(service)
            for tail in {*_tails(service.name)} - {""}:
                self._by_words[service.namespace, tail].append(service)
            words = service.name.split("-")
            for ends in {(words[0], words[-1]), ("", "-".join(words[-2:]))}:
                self._by_ends[service.namespace, *ends].append(service)

    def guesses(
        self, reading: Reading, mention: Mention, client: DnsClient, used: set[str]
    ) -> Iterator[Service]:
        """Services that a part of the name, the setting's key or the port points to."""
        facts = self._facts
        is_word = mention.may_be_code and not reading.qualified
        found = () if is_word else self._candidates(reading, mention, client, used)
        # If its pods come from elsewhere, so may the Service that is named.
        return (x for x in found if facts.live or not selects_nothing(facts, x))

    def _candidates(
        self, reading: Reading, mention: Mention, client: DnsClient, used: set[str]
    ) -> Iterator[Service]:
        namespace, word, port = reading.namespace, reading.service, mention.port
        release = (client.item.name if client.item else "").partition("-")[0] + "-"

        def is_foreign(service: Service) -> bool:
            """shop-db is db with the release's name in front; blog-db is another app's db."""
            return service.name.endswith(f"-{word}") and not service.name.startswith(release)

        relatives = (key(namespace, name) for name in self._facts.service_names.relatives(word))
        for service in filter(None, map(self._services.get, relatives)):
            # api-db is more likely the database of api than a wrong name for it.
            longer = len(word) > len(service.name)
            fits = has_port(service, port) if longer else may_have_port(service, port)
            numbered = is_numbered(word, service.name)
            if (
                fits
                and not numbered
                and not is_foreign(service)
                and not (longer and service.key in used)
            ):
                yield service
        if self._facts.operated.get(namespace):
            return
        yield from self._with_same_ends(reading, port)
        if reading.qualified:
            return
        groups = [
            [x for x in found if bare(x.name) == tail or x.name.startswith(release)]
            for tail in _tails(mention.key)
            if len(found := self._by_words.get((namespace, tail), ())) <= FEW
        ]
        if port and port not in COMMON_PORTS:
            groups.append(self._by_port.get((namespace, port), []))
        for group in groups:
            if len(group) <= FEW and all(x.spec.selector == group[0].spec.selector for x in group):
                for service in sorted(group, key=lambda x: x.headless):
                    if (
                        service.key not in used
                        and may_have_port(service, port)
                        and not is_foreign(service)
                    ):
                        yield service

    def _with_same_ends(self, reading: Reading, port: int | None) -> Iterator[Service]:
        """shop-db lacks a word of shop-cart-db. With other words, it must be one that none uses."""
        words = reading.service.split("-")
        for ends in (words[0], words[-1]), ("", "-".join(words[-2:])):
            found = self._by_ends.get((reading.namespace, *ends), []) if len(words) > 1 else []
            if len(found) > FEW:
                continue
            for service in sorted(found, key=lambda x: x.headless):
                is_part = {*words} < {*service.name.split("-")}
                fits = has_port(service, port) if port else is_part
                is_likely = fits and (is_part or service.key not in self._named)
                if is_likely and not is_numbered(reading.service, service.name):
                    yield service


def has_port(service: Service, port: int | None) -> bool:
    return any(x.port == port for x in service.spec.ports)


def may_have_port(service: Service, port: int | None) -> bool:
    """An ExternalName passes any port, and so does a headless Service that names none."""
    own = (x for each in service.spec.ports for x in (each.port, each.target_port))
    return port is None or port in own or service.is_alias or not service.spec.ports


def _tails(text: str) -> Iterator[str]:
    words = re.split(r"[-_.]", text)
    return (bare("".join(words[at:])) for at in range(len(words)))


def bare(words: str) -> str:
    """CART_SERVICE_ADDR and cartservice are both cart."""
    return _KEY_NOISE.sub("", re.sub(r"[^a-z0-9]", "", words.lower()))
