"""Overriding records: which of them a query gets, and the answer that they make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corepy import Request, Response
from corepy.control.record import OverrideSpec

from ...shared.lookups import Lookup
from ...shared.public_names import has_public_ending
from .index import Bucket, anchor_in, rules_for
from .marks import Mark, has_acted
from .scope import Scope


@dataclass(eq=False, slots=True)
class Override:
    spec: OverrideSpec
    scope: Scope
    object: str | None = None
    """NAMESPACE/NAME of its DNSRecord. None if it came over HTTP."""
    source: str = "a record"
    blocks: bool = False
    """Its object is not in force. It gives SERVFAIL, so that the real host stays hidden."""

    @property
    def anchor(self) -> str:
        return anchor_in(self.spec.record.name.removeprefix("*.").removesuffix("."))


class Match(NamedTuple):
    """The overrides that a query gets. They add up."""

    overrides: list[Override]
    always: bool
    """Otherwise the query is a search step, and gets them only if the look-up would end there."""

    @property
    def _key(self) -> str:
        return self.overrides[0].spec.record.name

    def ends_lookup(self, real: Response) -> bool:
        if self._key.startswith("*."):
            return real.rcode == "NOERROR" and not real.dropped
        return real.rcode != "NXDOMAIN"

    def effects(self) -> dict[str, str]:
        """By the description of each rule."""
        blocked = "is not in force, so it answers it with SERVFAIL"
        return {x.source: blocked if x.blocks else "answers it" for x in self.overrides}

    async def answer(self, lookup: Lookup, request: Request) -> Response:
        for rule, effect in self.effects().items():
            request.reads.append((Mark(0, rule, effect, False, self._key), 0))
        first = self.overrides[0]
        if first.blocks:
            return request.fail(error=f"{first.source} is not in force; correct or delete it")
        return await answer([each.spec for each in self.overrides], first.scope, lookup)


def best_match(lookup: Lookup, buckets: list[Bucket[Override]]) -> Match | None:
    groups: dict[tuple[object, ...], list[Override]] = {}
    always = False
    for override in rules_for(lookup, buckets):
        if found := _reach(override, lookup):
            groups.setdefault(_rank(override, found[0]), []).append(override)
            always |= found[1]
    return Match(groups[min(groups)], always) if groups else None


def _reach(override: Override, lookup: Lookup) -> tuple[int, bool] | None:
    """How much of the query's name its `*` stands for, and whether it is sure to be meant."""
    request, (record, short_name, _) = lookup.request, override.spec
    name, own = request.name, record.name
    if name == own:
        return 0, True
    is_wildcard, suffix = own.startswith("*."), own[1:]
    if is_wildcard and name.endswith(suffix) and name != ".":
        passing = lookup.paths.passing_through(request, own[2:] or ".")
        return len(name) - len(suffix), passing is None
    # `*.test` is meant for the outside, and not for the Services of a namespace called test.
    if not short_name or (has_public_ending(own) if is_wildcard else not name.startswith(own)):
        return None
    # `db CNAME db.shop.svc.cluster.local` must not take its own target.
    if (record.type == "CNAME" and record.target == name) or has_acted(request, own):
        return None
    for written in lookup.written[:-1]:
        if written == own or (is_wildcard and written.endswith(suffix)):
            return (len(written) - len(suffix) if is_wildcard else 0), False
    return None


def _rank(override: Override, wildcarded: int) -> tuple[object, ...]:
    """The lowest wins. It must not depend on the order of arrival, which differs by replica."""
    scope, object, name = override.scope, override.object, override.spec.record.name
    is_foreign = object is not None and not object.startswith(f"{scope.namespace}/")
    origin = override.blocks, object is not None, is_foreign
    selector = scope.selector.text if scope.selector else ""
    return wildcarded, -scope.narrowness, origin, selector, -len(name), name


async def answer(specs: Sequence[OverrideSpec], scope: Scope, lookup: Lookup) -> Response:
    """The name has these records and no others."""
    request = lookup.request
    distinct = {(spec.record.type, spec.record.rdata): spec.record for spec in specs}
    records = [record._replace(name=request.name) for record in distinct.values()]
    alias = records[0]
    if alias.type != "CNAME":
        return request.reply(r for r in records if request.type in (r.type, "ANY"))
    target, found = alias.target or ".", None
    if any(spec.short_target for spec in specs):
        names = lookup.paths.service_names(target, scope.namespace or lookup.namespace)
        if in_cluster := await _first_that_exists(request, names):
            target, found = in_cluster
            alias = alias.with_target(target)
    if request.type in ("CNAME", "ANY"):
        return request.reply(alias)
    found = found or await request.lookup(target, request.type)
    if found.rcode == "REFUSED" or found.dropped:
        return request.reply(alias)  # the target is not this server's to resolve
    following, authority, _ = found.records()
    response = request.reply(alias, following, authority=authority, rcode=found.rcode)
    response.truncated, response.error = found.truncated, found.error
    return response


async def _first_that_exists(request: Request, names: Iterable[str]) -> tuple[str, Response] | None:
    for name in names:
        if (found := await request.lookup(name, request.type)).rcode != "NXDOMAIN":
            return name, found
    return None
