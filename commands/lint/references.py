"""The checks of the clients: the names that pods use, and their way to the DNS pods."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import NamedTuple

from corepy.kube.hosts import fits
from corepy.kube.model import Object, Service

from ..causes import resolvers
from ..causes.cause import Cause, blame
from ..causes.clients import DnsClient, all_clients
from ..causes.connections import ports
from ..causes.lookup import causes_of, walk
from ..causes.names import IN_EVERY_CLUSTER
from ..causes.policies import Blocked, Policies
from ..causes.server import Server, Step
from ..sources.facts import Facts
from .evidence import Evidence, EvidenceFinder
from .mentions import Mention, is_host_key
from .readings import Reading, readings
from .settings import Reference, Settings
from .severity import ignored_on

# With these the name can never resolve. Other causes pass, or are findings of their own.
_LASTING = (
    "malformed-name",
    "no-such-namespace",
    "no-such-port",
    "no-such-service",
    "subdomain-mismatch",
)
_MOST_POLICIES = 50
_FEW_PORTS = 2
_FOR_OTHERS = re.compile(r"advertis|external|public|root_?url|listen|bind", re.IGNORECASE)
"""The program does not connect to what it finds under such a key."""


async def client_findings(server: Server) -> list[Cause]:
    facts, policies = server.facts, Policies(server.facts)
    checker = _Checker(server, policies)
    clients, settings = list(all_clients(facts)), Settings(facts)
    found = list(_blocked(server, policies, settings, clients))
    for client in clients:
        found += await checker.check(client, list(settings.of(client)))
        assert client.item
        found += resolvers.asked_by_node(facts, client.item, client.spec_path, server.domain)
    unused: dict[str, list[Reference]] = {}
    for reference in settings.of_unused_maps():
        unused.setdefault(reference.item.namespace, []).append(reference)
    for namespace, references in unused.items():
        found += await checker.check(DnsClient(facts, namespace), references)
    return found + [x async for x in checker.judge_failures()]


def _blocked(
    server: Server, policies: Policies, settings: Settings, clients: list[DnsClient]
) -> Iterator[Cause]:
    groups: dict[tuple[int, tuple[str, ...]], tuple[Blocked, list[DnsClient]]] = {}
    for client in clients:
        blocked = policies.blocking(client)
        if not blocked or "dns-egress-blocked" in ignored_on(server.facts, client.item):
            continue
        if policies.shut_in_on_purpose(client) and not any(settings.of(client)):
            server.facts.unchecked.append(f"whether {client} needs the DNS that a policy denies it")
        elif _is_for(server.facts, blocked.policy, client):
            groups.setdefault((id(blocked.policy), blocked.protocols), (blocked, []))[1].append(
                client
            )
    return (blocked.cause(group) for blocked, group in groups.values())


def _is_for(facts: Facts, policy: Object | None, client: DnsClient) -> bool:
    """Files that repeat objects are examples or variants, and are not all applied."""
    files = {x.origin.file for x in (policy, client.item) if x and x.origin}
    if policy and facts.has_variants and len(files) > 1 and not facts.has_namespace(policy):
        facts.unchecked.append(f"whether {policy} is applied with the pods of other files")
        return False
    return True


class _Outcome(NamedTuple):
    client: DnsClient
    as_usual: DnsClient
    """The same, but with the cluster's DNS."""
    in_use: set[str]
    """The keys of the Services that it names."""
    hosts: list[Reference]
    """The cluster's names that it is given."""
    failed: list[tuple[Reference, list[Reading]]]


class _Checker:
    def __init__(self, server: Server, policies: Policies) -> None:
        self._server, self._facts, self._policies = server, server.facts, policies
        self._outcomes: list[_Outcome] = []
        self._readers: defaultdict[Reference, set[int]] = defaultdict(set)
        """For each reference in a file, the clients that are given it."""
        self._domain = server.domain.removesuffix(".")
        scalers = server.facts.of_kind("HorizontalPodAutoscaler", "ScaledObject")
        self._scaled = {x.namespace for x in scalers}

    async def check(self, client: DnsClient, references: list[Reference]) -> list[Cause]:
        """What is wrong with the names that resolve. The others wait for `judge_failures`."""
        if client.unknown_resolvers:
            self._facts.unchecked.append(
                f"the names that {client} uses: it has its own name servers"
            )
            return []
        as_usual = DnsClient(self._facts, client.namespace) if client.other_resolver else client
        self._outcomes.append(outcome := _Outcome(client, as_usual, set(), [], []))
        written, found = {(x.mention.host, x.mention.port) for x in references}, []
        for reference in references:
            host = reference.mention.host
            if reference.mention.in_file:
                self._readers[reference].add(id(client))
            possible = list(
                filter(self._is_plausible, readings(host, client.namespace, self._domain))
            )
            if not possible or self._is_its_own(reference.mention, possible[0], client):
                continue
            keys = [x.key for x in possible]
            known = any(x in self._facts.inventory.services for x in keys)
            if known and _exists(steps := await self._walk(host, as_usual)):
                outcome.in_use.update(named := [x.service.key for x in steps if x.service])
                if named and not reference.mention.may_name_program:
                    outcome.hosts.append(reference)
                if cause := self._after_lookup(reference, steps[-1], as_usual, written):
                    found.append(cause)
            elif not (reference.only_port or any(x in IN_EVERY_CLUSTER for x in keys)):
                outcome.failed.append((reference, possible))
        return found

    async def judge_failures(self) -> AsyncIterator[Cause]:
        """Last, for a Service that nothing names is more likely to be meant."""
        finder = EvidenceFinder(self._facts, {x for each in self._outcomes for x in each.in_use})
        for client, as_usual, in_use, hosts, failed in self._outcomes:
            for reference, possible in failed:
                if cause := await self._unknown(finder, reference, possible, as_usual, in_use):
                    hosts.append(reference)
                    yield cause
            if hosts and client.other_resolver:
                yield self._policy_fault(client, hosts)

    def _policy_fault(self, client: DnsClient, hosts: list[Reference]) -> Cause:
        """Of a file that other workloads have too, this one may use only a part."""
        own = [x for x in hosts if not x.mention.in_file or len(self._readers[x]) == 1]
        return replace(client.policy_fault((own or hosts)[0].mention.host), mild=not own)

    def _is_its_own(self, mention: Mention, reading: Reading, client: DnsClient) -> bool:
        """A pod finds its own name in /etc/hosts, with or without a Service."""
        pod, host = client.pod, mention.host
        if pod and mention.of_pod and reading.service == pod.spec.subdomain:
            host = f"{pod.spec.hostname}.{host}"
        return bool(client.in_hosts_file(host, self._server.domain))

    def _after_lookup(
        self,
        reference: Reference,
        step: Step,
        client: DnsClient,
        written: set[tuple[str, int | None]],
    ) -> Cause | None:
        """What is wrong with a name that the server answers, or with its port.

        `written` are all the hosts and ports that the client has.
        """
        mention, service, query = reference.mention, step.service, step.query
        if not (service and query and step.answers):
            return None
        if mention.skips_search_path and step.name != mention.host.removesuffix(".") + ".":
            return self._finding(
                reference, client, resolvers.search_skipped(mention.host, step.name), True
            )
        if client.item and (cause := resolvers.ndots_fault(mention.host, step, client)):
            return cause.about(mention.host)
        port, facts = mention.port, self._facts
        if not port or service.is_alias or step.type == "SRV" or step.rewritten_to:
            return None
        if service.headless or query.endpoint or mention.of_pod:
            cause = ports.unmapped_port(facts, service, mention.host, port)
        else:
            cause = ports.wrong_port(facts, service, mention.host, port, None)
        of_container = ports.behind(facts, service, port) is not None
        # Without any of these, redis:62 may be an image, and redis:999 a user and a group.
        is_address = mention.scheme or of_container or is_host_key(mention.key) or mention.probed
        if not is_address or _FOR_OTHERS.search(mention.key):
            return None
        if cause is None:
            mapped = None if service.headless else ports.port_of(service, port, None)
            return ports.dead(facts, service, mapped) or self._shut_out(reference, service, client)
        sure = mention.port_is_sure and (of_container or not mention.in_file) and not cause.mild
        sure = sure and bool(client.item) and facts.together(reference.item, service)
        how = f"{mention.host}:{port}" + (
            "" if mention.port_is_written else " (the port is implied)"
        )
        has_another = any((mention.host, x.port) in written for x in service.spec.ports)
        may_add = not (mention.port_is_written or mention.port_is_sure or mention.in_file)
        # It may use only one of two URLs, as for TLS, or add to a URL the port for a protocol.
        is_open = has_another or (may_add and len(service.spec.ports) > _FEW_PORTS)
        if is_open and not (sure or of_container or cause.mild):
            facts.unchecked.append(f"whether {client} uses {how}: {cause.message}")
            return None
        found = self._placed(reference, "wrong-port", f"{how}: {cause.message}", cause.fix)
        return replace(found, mild=not sure)

    def _shut_out(self, reference: Reference, service: Service, client: DnsClient) -> Cause | None:
        """A guess: the setting may be unused, and a policy from elsewhere may allow more."""
        mention, pods = reference.mention, self._facts.inventory.selected_by(service)
        port = ports.port_of(service, mention.port or 0, None)
        # A ConfigMap is often for only some of its readers, and a Job has its program's settings.
        is_own = reference.item is client.item and not reference.item.kind.endswith("Job")
        if not (port and pods and is_own) or service.selects(client.labels):
            return None
        for pod in (pods[0], pods[-1]):
            target = ports.target_of(port, pod)
            cause = self._policies.between(client, pod, target, port.protocol, _MOST_POLICIES)
            if cause is None:
                return None
        assert cause
        blocked = self._policies.blocking(client)
        if blocked and "UDP" in blocked.protocols:
            return None  # That is a finding already.
        if not _is_for(self._facts, cause.item, client):
            return None
        return replace(cause, mild=True, name=mention.host)

    def _finding(self, reference: Reference, client: DnsClient, cause: Cause, sure: bool) -> Cause:
        message = f"{reference.mention.host} does not resolve from {client}: {cause.message}"
        found = self._placed(reference, "unknown-reference", message, cause.fix)
        return replace(found, mild=not sure, reason=cause.code)

    def _placed(self, reference: Reference, code: str, message: str, fix: str) -> Cause:
        mention, found = (
            reference.mention,
            blame(code, reference.item, reference.path, message, fix),
        )
        place = found.place and self._facts.line_with(found.place, mention.host, mention.line)
        return replace(found, place=place, name=mention.host)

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
        return await walk(self._server, f"{host}." if whole else host, _type_of(host), client)

    async def _unknown(
        self,
        finder: EvidenceFinder,
        reference: Reference,
        possible: list[Reading],
        client: DnsClient,
        in_use: set[str],
    ) -> Cause | None:
        mention, facts = reference.mention, self._facts
        for reading in possible:
            if not (evidence := finder.find(reading, mention, client, reference.item, in_use)):
                continue
            if ".." not in mention.host and _is_served(await self._walk(mention.host, client)):
                return None
            if cause := await self._cause(mention.host, reading, evidence, client):
                # A list of peers may name more than there are, and do no harm.
                spare = cause.code == "no-such-endpoint" and reading.key in in_use
                if spare and mention.in_file:
                    break
                # web. may be web.DOMAIN, where a template had no domain.
                is_cut = cause.code == "search-path-skipped" and not mention.port_is_written
                sure = evidence.sure and not (spare or is_cut)
                return self._finding(reference, client, cause, sure)
        is_host = mention.port and (mention.scheme or mention.probed or is_host_key(mention.key))
        if possible[0].qualified or (is_host and not possible[0].public):
            where = "the cluster" if facts.live else "the manifests"
            facts.unchecked.append(f"{mention.host} is not in {where}")
        return None

    async def _cause(
        self, host: str, reading: Reading, evidence: Evidence, client: DnsClient
    ) -> Cause | None:
        """`explain`'s cause, if it is one that lasts."""
        meant, domain, release = evidence.meant, self._server.domain, self._facts.release
        front = [x for x in host.split(".") if x.startswith("_")] + [reading.endpoint]
        home = reading.namespace
        if reading.malformed and meant and (self._facts.has_namespace(meant) or not home):
            home = meant.namespace
        whole = ".".join(filter(None, (*front, reading.service, home, "svc", domain)))
        if not fits(whole):
            return None
        step = await self._server.ask(whole, _type_of(host), client)
        if step.answers or reading.malformed:  # The fault is in its form, or in the search path.
            if reading.public:
                return None
            if host.endswith(".") and not (reading.malformed or host.endswith(".local.")):
                return resolvers.search_skipped(host, whole)
            message = f"its search path does not lead to {whole}"
            if reading.malformed or ".svc." in host:
                message = "no name in the cluster has this form"
            return Cause("malformed-name", message, f"did you mean {whole[:-1]}?", "")
        cause = next(x for x in causes_of(self._server, step) if x.object != "Manifests")
        if cause.code == "not-checked":
            self._facts.unchecked.append(f"{host}: {cause.message}")
        if cause.code not in _LASTING and not self._is_past_replicas(cause):
            return None
        if cause.code == "subdomain-mismatch" or reading.key in self._facts.inventory.services:
            return cause
        if meant:
            head, _, tail = host.rpartition(reading.service)
            near = head + meant.name + tail
            if meant.namespace != reading.namespace or host.count(reading.service) > 1:
                parts = (*front, meant.name, meant.namespace)
                near = ".".join(filter(None, parts)) + "".join(host.partition(".svc")[1:])
            if (await self._walk(near, client))[-1].answers:
                return replace(cause, fix=f"did you mean {near}?")
        elif release and (named := release.of_dependency(reading.service)):
            fix = f"did you mean {named}? A dependency names its Services by itself"
            return replace(cause, fix=fix)
        elif cause.code == "no-such-service":
            workload = self._facts.workloads_called.get(reading.key)
            pod = self._facts.inventory.pods.get(reading.key)
            if workload or (pod and pod.origin):
                pods = f"the pods of {workload}" if workload else pod
                return replace(cause, fix=f"add a Service {reading.service} that selects {pods}")
        return cause

    def _is_past_replicas(self, cause: Cause) -> bool:
        """An ordinal that a StatefulSet with a fixed number of pods never reaches."""
        if (cause.code, cause.field) != ("no-such-endpoint", "spec.replicas") or not cause.item:
            return False
        scaled = cause.item.namespace in self._scaled
        return not scaled and bool(self._facts.read(cause.item, ("spec", "replicas"), int))


def _type_of(host: str) -> str:
    return "SRV" if host.startswith("_") else "A"


def _exists(steps: list[Step]) -> bool:
    """A namespace's own name gets an empty answer too, and is no host."""
    empty = (x for x in steps if x.result == "NODATA" and x.type == "A")
    return bool(steps[-1].answers) or any(x.service or not x.cluster for x in empty)


def _is_served(steps: list[Step]) -> bool:
    """It exists, or the Corefile has an upstream for just such names."""
    return _exists(steps) or any(x.forwarded and (x.has_own_zone or x.rewritten_to) for x in steps)
