"""The checks of the clients: the names that pods use, and their way to the DNS pods."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from corepy.kube.hosts import fits

from ..causes.cause import Cause, blame
from ..causes.clients import DnsClient, all_clients
from ..causes.lookup import causes_of, walk
from ..causes.names import IN_EVERY_CLUSTER
from ..causes.policies import Blocked, Policies
from ..causes.server import Server, Step
from .evidence import Evidence, EvidenceFinder, Reading, readings
from .settings import Reference, Settings
from .severity import ignored_on

# With these the name can never resolve. Other causes pass, or are findings of their own.
_LASTING = ("malformed-name", "no-such-namespace", "no-such-service", "subdomain-mismatch")


async def client_findings(server: Server) -> list[Cause]:
    facts, checker = server.facts, _Checker(server)
    clients, settings = list(all_clients(facts)), Settings(facts)
    found = list(_blocked(server, clients))
    for client in clients:
        found += [x async for x in checker.check(client, list(settings.of(client)))]
    unused: dict[str, list[Reference]] = {}
    for reference in settings.of_unused_maps():
        unused.setdefault(reference.item.namespace, []).append(reference)
    for namespace, references in unused.items():
        found += [x async for x in checker.check(DnsClient(facts, namespace), references)]
    return found


def _blocked(server: Server, clients: list[DnsClient]) -> Iterator[Cause]:
    policies = Policies(server.facts)
    groups: dict[tuple[int, tuple[str, ...]], tuple[Blocked, list[DnsClient]]] = {}
    for client in clients:
        blocked = policies.blocking(client)
        if blocked and "dns-egress-blocked" not in ignored_on(server.facts, client.item):
            groups.setdefault((id(blocked.policy), blocked.protocols), (blocked, []))[1].append(
                client
            )
    return (blocked.cause(group) for blocked, group in groups.values())


class _Checker:
    def __init__(self, server: Server) -> None:
        self._server, self._facts = server, server.facts
        self._finder = EvidenceFinder(server.facts)
        self._domain = server.domain.removesuffix(".")

    async def check(self, client: DnsClient, references: list[Reference]) -> AsyncIterator[Cause]:
        if client.unknown_resolvers:
            self._facts.unchecked.append(
                f"the names that {client} uses: it has its own name servers"
            )
            return
        as_usual = DnsClient(self._facts, client.namespace) if client.other_resolver else client
        in_use: dict[str, str] = {}
        failed: list[tuple[Reference, list[Reading]]] = []
        for reference in references:
            host = reference.mention.host
            possible = list(
                filter(self._is_plausible, readings(host, client.namespace, self._domain))
            )
            if not possible or client.in_hosts_file(host):
                continue
            keys = [x.key for x in possible]
            known = any(x in self._facts.inventory.services for x in keys)
            if known and _exists(steps := await self._walk(host, as_usual)):
                in_use |= {x.service.key: host for x in steps if x.service}
            elif not any(x in IN_EVERY_CLUSTER for x in keys):
                failed.append((reference, possible))
        used = list(in_use.values())
        for reference, possible in failed:
            if cause := await self._unknown(reference, possible, as_usual, {*in_use}):
                used.append(reference.mention.host)
                yield cause
        if used and client.other_resolver:
            yield client.policy_fault(used[0])

    def _is_plausible(self, reading: Reading) -> bool:
        """Most dotted words are public names or no names at all, and are not worth a query."""
        if not reading.public:
            return True
        inventory = self._facts.inventory
        if reading.endpoint:
            return reading.key in inventory.services
        return reading.namespace in inventory.namespaces

    async def _walk(self, host: str, client: DnsClient) -> list[Step]:
        """Only the outcome matters, so a whole name is spared the search path."""
        whole = host.endswith(f".{self._domain}")
        return await walk(self._server, f"{host}." if whole else host, "A", client)

    async def _unknown(
        self, reference: Reference, possible: list[Reading], client: DnsClient, in_use: set[str]
    ) -> Cause | None:
        mention, facts = reference.mention, self._facts
        for reading in possible:
            if service := facts.inventory.services.get(reading.key):
                evidence: Evidence | None = Evidence(service, sure=True)
            else:
                evidence = self._finder.find(reading, mention, client, in_use)
            if evidence and _is_served(await self._walk(mention.host, client)):
                return None
            if evidence and (cause := await self._cause(mention.host, reading, evidence, client)):
                message = f"{mention.host} does not resolve from {client}: {cause.message}"
                path, item = reference.path, reference.item
                found = blame("unknown-reference", item, path, message, cause.fix)
                place = found.place and facts.line_with(found.place, mention.host, mention.line)
                return replace(
                    found, place=place, mild=not evidence.sure, name=mention.host, reason=cause.code
                )
        if not facts.live and (possible[0].qualified or (mention.port and "." not in mention.host)):
            facts.unchecked.append(f"{mention.host}, in {reference.item}, is not in the manifests")
        return None

    async def _cause(
        self, host: str, reading: Reading, evidence: Evidence, client: DnsClient
    ) -> Cause | None:
        """`explain`'s cause, if it is one that lasts."""
        labels = (reading.endpoint, reading.service, reading.namespace, "svc", self._server.domain)
        whole, meant = ".".join(filter(None, labels)), evidence.meant
        if not fits(whole):
            return None
        step = await self._server.ask(whole, "A", client)
        if step.answers:  # So the fault is in its ending, or in the client's search path.
            if host.startswith("_") or reading.public:
                return None
            message = f"its search path does not lead to {whole}"
            if host.removesuffix(".").endswith(self._domain) or ".svc." in host:
                message = "no name in the cluster has this form"
            return Cause("malformed-name", message, f"did you mean {whole[:-1]}?", "")
        cause = causes_of(self._server, step)[0]
        if cause.code == "not-checked":
            self._facts.unchecked.append(f"{host}: {cause.message}")
        if cause.code not in _LASTING and not self._is_past_replicas(cause):
            return None
        if meant and meant.key != reading.key:
            head, _, tail = host.rpartition(reading.service)
            near = head + meant.name + tail
            if meant.namespace != reading.namespace or host.count(reading.service) > 1:
                parts = (reading.endpoint, meant.name, meant.namespace)
                near = ".".join(filter(None, parts)) + "".join(host.partition(".svc")[1:])
            if cause.code != "subdomain-mismatch":
                cause = replace(cause, fix=f"did you mean {near}?")
        return cause

    def _is_past_replicas(self, cause: Cause) -> bool:
        """An ordinal that a StatefulSet with a fixed number of pods never reaches."""
        if (cause.code, cause.field) != ("no-such-endpoint", "spec.replicas") or not cause.item:
            return False
        others = self._facts.inventory.others.get(cause.item.namespace, ())
        scaled = any(x.kind in ("HorizontalPodAutoscaler", "ScaledObject") for x in others)
        return not scaled and bool(self._facts.read(cause.item, ("spec", "replicas"), int))


def _exists(steps: list[Step]) -> bool:
    return any(step.answers or step.result == "NODATA" for step in steps)


def _is_served(steps: list[Step]) -> bool:
    """It exists, or the Corefile has an upstream for just such names."""
    return _exists(steps) or any(x.forwarded and (x.has_own_zone or x.rewritten_to) for x in steps)
