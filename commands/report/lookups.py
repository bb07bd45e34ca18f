"""From queries to look-ups: a program asks for one name, and its resolver sends many queries."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from corepy.control.client import LoggedQuery

PAUSE_SECONDS = 2
"""The longest gap between two steps of a walk."""
RETRY_SECONDS = 6
"""The same after a failure, for a resolver may wait out its time-out."""
_DEFINITE = ("NOERROR", "NXDOMAIN")
_MAX_TRIES = 6  # musl tries most often
_AT_ONCE, _MUSL_RETRY = 0.1, 2.5
_MAX_CANDIDATES = 4  # of the walks that stand at one step, so that a flood takes linear time

PathFinder = Callable[[LoggedQuery], Sequence[str]]


@dataclass(eq=False)
class Lookup:
    """A walk along the search path, with its retries, for one type or for both A and AAAA."""

    asked: str
    """As the program wrote it. It ends in a dot if only one name was tried."""
    queries: list[LoggedQuery] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(query.name for query in self.queries))

    @property
    def answer(self) -> LoggedQuery | None:
        return next(filter(_answers, self.queries), None)

    @property
    def meant(self) -> str:
        """The name that resolved, or else the one as it was written, or else the first."""
        if answer := self.answer:
            return answer.name
        whole = self.asked.removesuffix(".") + "."
        return whole if whole in self.names else self.names[0]

    @property
    def wasted(self) -> int:
        meant = self.meant
        return sum(query.name != meant for query in self.queries)

    @property
    def seconds(self) -> float:
        return max(map(_end, self.queries)) - min(query.time for query in self.queries)

    @property
    def patience(self) -> float:
        """How long after its last query another may still belong to it."""
        if self.answer:
            return _AT_ONCE
        return RETRY_SECONDS if any(map(_may_be_retried, self.queries)) else PAUSE_SECONDS

    def as_query(self) -> LoggedQuery:
        """Its deciding query, with the written name, and the time and answers of the whole."""

        def rank(query: LoggedQuery) -> tuple[bool, ...]:
            blamed = bool(query.cause and query.cause.plugin != "kubernetes")
            broke = query.rcode not in _DEFINITE
            return not query.truncated, _answers(query), blamed, broke, query.rcode == "NOERROR"

        query = max(self.queries, key=rank)
        searched = len(self.names) > 1
        return msgspec.structs.replace(
            query,
            name=self.asked if searched or query.name[:-1] == query.written else query.written,
            type="+".join(sorted({each.type for each in self.queries})),
            answers=list(dict.fromkeys(line for each in self.queries for line in each.answers)),
            faulted=any(each.faulted for each in self.queries),
            time=self.queries[0].time,
            duration=round(self.seconds, 6),
        )


Waiting = dict[str, dict[str, deque[tuple[Lookup, LoggedQuery]]]]
"""Walks with their last query, by the name that they may be for and the name last tried."""


def find_lookups(
    queries: Iterable[LoggedQuery], domain: str, search: Sequence[str]
) -> list[Lookup]:
    """`queries` are oldest first. `search` is the clients' search path, if it is known."""
    streams = defaultdict(list)
    for query in queries:
        streams[query.client, query.pod, query.type].append(query)
    path_of = partial(_search_path, domain=domain, search=search)
    walks = [walk for stream in streams.values() for walk in _walks(stream, path_of)]
    walks.sort(key=lambda walk: walk.queries[0].time)
    # Those that began together go first, so that a walk with no mate takes no other's.
    walks = _paired(walks, lambda walk: walk.queries[0].time + _AT_ONCE)
    return _paired(walks, lambda walk: _end(walk.queries[-1]) + PAUSE_SECONDS)


def _walks(queries: list[LoggedQuery], path_of: PathFinder) -> list[Lookup]:
    """Those of one client for one type. Several may be under way at once, even for one name."""
    walks: list[Lookup] = []
    waiting: Waiting = defaultdict(lambda: defaultdict(deque))
    for query in queries:
        if found := _take_walk(waiting, query, path_of):
            walk, stem = found
            if query.name != walk.queries[-1].name:
                walk.asked = stem
            walk.queries.append(query)
        else:
            walks.append(walk := Lookup(query.name, [query]))
        searched = len(walk.names) > 1
        ended = searched and query.name == f"{walk.asked}." and not _may_be_retried(query)
        if not (ended or _answers(query)):
            for stem in [walk.asked] if searched else _first_stems(query.name, path_of(query)):
                waiting[stem][query.name].append((walk, query))
    return walks


def _take_walk(
    waiting: Waiting, query: LoggedQuery, path_of: PathFinder
) -> tuple[Lookup, str] | None:
    """The walk that this query continues, and the name that it is for.

    A resolver moves on at once, so a walk that has paused may well have ended. The oldest of those
    that just moved is taken, or else the one with the shortest pause.
    """
    labels, found = query.name.split("."), []
    for stem in (".".join(labels[:count]) for count in range(len(labels) - 1, 0, -1)):
        for line in reversed(waiting.get(stem, {}).values()):  # the furthest step first
            while line and not _is_open(*line[0], query.time):
                line.popleft()
            for at in _ends(len(line)):
                walk, last = line[at]
                if _is_open(walk, last, query.time) and _continues(walk, stem, query, path_of):
                    found.append((max(query.time - _end(last), _AT_ONCE), line, at, stem))
    if not found:
        return None
    _, line, at, stem = min(found, key=lambda each: each[0])
    walk, _ = line[at]
    del line[at]
    return walk, stem


def _ends(length: int) -> list[int]:
    """The oldest walks move on first, and the newest are the ones that retry."""
    oldest = range(min(length, _MAX_CANDIDATES))
    return [*oldest, *range(max(len(oldest), length - _MAX_CANDIDATES), length)]


def _search_path(query: LoggedQuery, domain: str, search: Sequence[str]) -> Sequence[str]:
    """As far as a walk's first query shows it. A pod's goes on with its node's domains."""
    if search:
        return search
    services = f"svc.{domain}"
    namespace = query.namespace or query.name.removesuffix(f".{services}").rpartition(".")[2]
    return [f"{namespace}.{services}", services, domain]


def _first_stems(name: str, path: Sequence[str]) -> list[str]:
    """A walk begins with the first domain, or with the bare name if that has enough dots."""
    searched = name.removesuffix(f".{path[0]}")
    return [name[:-1]] if searched == name else [searched, name[:-1]]


def _is_open(walk: Lookup, last: LoggedQuery, now: float) -> bool:
    patience = PAUSE_SECONDS if last.rcode in _DEFINITE else RETRY_SECONDS
    return walk.queries[-1] is last and now - _end(last) < patience


def _may_be_retried(query: LoggedQuery) -> bool:
    return query.truncated or query.rcode not in _DEFINITE


def _continues(walk: Lookup, stem: str, query: LoggedQuery, path_of: PathFinder) -> bool:
    last, names = walk.queries[-1], walk.names
    if query.name == last.name:
        return _is_retry(walk, query)
    if query.name in names or (len(names) > 1 and walk.asked != stem):
        return False
    bare = f"{stem}."
    path = path_of(next(x for x in (*walk.queries, query) if x.name != bare))
    if last.name == bare:
        return len(names) == 1 and query.name == bare + path[0]
    known = [bare + domain for domain in path]
    if last.name in known[:-1]:
        # glibc leaves the rest of the path out after a failure.
        gave_up = query.name == bare and last.rcode not in _DEFINITE
        return gave_up or query.name == known[known.index(last.name) + 1]
    return query.name == bare or not query.name.endswith(tuple(path))


def _is_retry(walk: Lookup, query: LoggedQuery) -> bool:
    """Otherwise the program has asked anew, and the earlier look-up did fail."""
    last = walk.queries[-1]
    if last.truncated:
        return True
    tries = [x for x in walk.queries if x.name == last.name]
    if last.rcode in _DEFINITE or len(tries) >= _MAX_TRIES:
        return False
    gap = query.time - _end(last)
    if last.rcode is None:
        return gap > _AT_ONCE
    return gap < _AT_ONCE or abs(query.time - tries[0].time - _MUSL_RETRY) < _AT_ONCE


def _paired(walks: list[Lookup], waits_until: Callable[[Lookup], float]) -> list[Lookup]:
    """A walk for AAAA belongs to the one for A that went with it."""
    lookups: list[Lookup] = []
    single: dict[tuple[str, str, str], list[Lookup]] = defaultdict(list)
    for walk in walks:
        first = walk.queries[0]
        other = {"A": "AAAA", "AAAA": "A"}.get(first.type)
        if other and all(query.type != other for query in walk.queries):
            waiting = single[first.client, first.name, other]
            while waiting and first.time > waits_until(waiting[0]):
                waiting.pop(0)
            if waiting:
                mate = waiting.pop(0)
                mate.asked = max(mate, walk, key=lambda each: len(each.names)).asked
                mate.queries = sorted(mate.queries + walk.queries, key=lambda query: query.time)
                continue
            single[first.client, first.name, first.type].append(walk)
        lookups.append(walk)
    return lookups


def _answers(query: LoggedQuery) -> bool:
    """An alias alone is no answer."""
    types = (line.split()[3] for line in query.answers)
    return query.rcode == "NOERROR" and any(query.type in (type, "ANY") for type in types)


def _end(query: LoggedQuery) -> float:
    return query.time + query.duration
