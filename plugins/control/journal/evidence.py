"""`GET /summary`: the tallies of a namespace, with every known reason to doubt them."""

import asyncio
from collections.abc import Callable, Iterator
from time import monotonic, time

import msgspec

from corepy import Host
from corepy.control.fault import Namespace
from corepy.control.summary import Gap, Row, Summary, Workload

from ...shared.interfaces import ClusterZones
from ...shared.lookups import written_names
from ...shared.public_names import has_public_ending
from .entries import Journal
from .summary import Key, NamespaceSummary, Outcome, Tallies, Tally

ANSWER_SECONDS = 5
"""How long to wait for the queries that are under way."""
_POLL_SECONDS = 0.02
_ROWS_AT_ONCE = 100
_POD_NDOTS = 5


class Subject(msgspec.Struct):
    """The parameters of `GET /summary`."""

    namespace: Namespace = None


async def summarise(journal: Journal, host: Host, namespace: str | None) -> Summary:
    gaps = await _wait_for_answers(journal, host, namespace)
    now, summaries = time(), journal.summaries
    domain = journal.senders.paths.cluster_domain if journal.senders.paths else ""
    gaps += summaries.gaps(namespace) + journal.senders.pods.gaps(namespace)
    gaps += _blind_spots(journal, host, namespace)
    if namespace:
        gaps += _doubts(journal, namespace, domain)
    workloads = [
        await _workload(name, key, tallies, domain, summaries.exists)
        for name, summary in list(summaries.namespaces.items())
        if namespace is None or name == namespace
        for key, tallies in list(summary.workloads.items())
        if tallies
    ]
    # Rows may have gone while they were being listed.
    gaps += [gap for gap in summaries.gaps(namespace) if gap not in gaps]
    ended = list(journal.senders.pods.ended)
    return Summary(summaries.started, now, domain or None, workloads, gaps, ended)


async def _wait_for_answers(journal: Journal, host: Host, namespace: str | None) -> list[Gap]:
    """A query is counted once it is answered, and its program may have ended before that."""
    deadline = monotonic() + ANSWER_SECONDS
    running = [
        request
        for request in host.running()
        if namespace is None or journal.senders.at(request.peer[0]).namespace == namespace
    ]
    while running := [request for request in running if request.trace.sent is None]:
        if monotonic() > deadline:
            message = f"a query for {running[0].name} still waits for its reply; end its delay"
            return [Gap("unanswered", message)]
        await asyncio.sleep(_POLL_SECONDS)
    return []


def _blind_spots(journal: Journal, host: Host, namespace: str | None) -> Iterator[Gap]:
    assert host.configuration
    if not journal.size:
        yield Gap("journal-off", "control has journal 0, so it keeps nothing")
    blocks = host.configuration.blocks
    watched = [x for x in blocks if x.plugin("control")]
    places = {(tuple(x.addresses), port) for x in watched for _, port in x.keys}
    for other in (x for x in blocks if x not in watched):
        if zones := [z for z, port in other.keys if (tuple(other.addresses), port) in places]:
            yield Gap("unwatched-zone", f"the server block for {zones[0]} lacks control; add it")
    clusters = host.configuration.find_all(ClusterZones)
    if namespace and not any(cluster.has_namespace(namespace) for cluster in clusters):
        yield Gap("no-namespace", f"the server knows no namespace {namespace}")


def _doubts(journal: Journal, namespace: str, domain: str) -> Iterator[Gap]:
    """Queries from addresses that no pod is known to have held, which may be this namespace's."""
    summaries = journal.summaries
    spans = list(journal.senders.pods.without_address(namespace))
    unknown = summaries.namespaces.get(None) or NamespaceSummary()
    for (address, _, _), tallies in unknown.workloads.items():
        homes = _homes(tallies, domain, summaries.exists)
        if namespace in homes:
            message = f"{address} has this namespace's search path, but is no known pod"
            yield Gap("unknown-client", message, homes[namespace])
        for pod, began, ended in spans:
            if any(last >= began for last in homes.values()):
                continue  # Its search path tells whose it is.
            if times := [x.last for x in tallies.values() if x.last >= began and x.first <= ended]:
                message = f"{address} sent queries, and may be the pod {pod}, which has no address"
                yield Gap("unknown-client", message, min(max(times), ended))
    for pod, began, ended in spans:
        if (lost := summaries.lost.get(None, 0)) >= began:
            message = f"queries of the pod {pod} may have been lost in an overflow"
            yield Gap("overflow", message, min(lost, ended))


def _homes(tallies: Tallies, domain: str, exists: Callable[[str], bool]) -> dict[str, float]:
    """The namespaces whose search path a client has walked, and when it last did."""
    names, services, homes = {x.name for x in tallies}, f".svc.{domain}", dict[str, float]()
    for outcome, tally in tallies.items():
        written, _, home = outcome.name.removesuffix(services).rpartition(".")
        # The next step may have gone to another replica.
        is_walk = written + services in names or has_public_ending(written)
        if outcome.name.endswith(services) and is_walk and exists(home):
            homes[home] = max(tally.last, homes.get(home, 0))
    return homes


async def _workload(
    namespace: str | None, key: Key, tallies: Tallies, domain: str, exists: Callable[[str], bool]
) -> Workload:
    name, search, ndots = key
    if namespace is None and len(homes := _homes(tallies, domain, exists)) == 1:
        pods = f"{next(iter(homes))}.svc.{domain}", f"svc.{domain}", domain
        search, ndots = (*pods, *search), _POD_NDOTS
    workload = Workload(namespace, name, list(search), ndots, [])
    for at, (outcome, tally) in enumerate(list(tallies.items())):
        workload.rows.append(_row(outcome, tally, search))
        if not at % _ROWS_AT_ONCE:
            await asyncio.sleep(0)
    return workload


def _row(outcome: Outcome, tally: Tally, search: tuple[str, ...]) -> Row:
    written = written_names(outcome.name, search)
    fields = msgspec.structs.asdict(outcome)
    fields.update(plugin=tally.plugin, count=tally.count, first=tally.first, last=tally.last)
    return Row(written=written, public=list(filter(has_public_ending, written)), **fields)
