"""template: answer with records that are filled in from the query."""

from corepy import (
    CLASS_NAMES,
    TYPE_NAMES,
    Counter,
    Directive,
    Handler,
    Plugin,
    Record,
    Request,
    Response,
    Zones,
)

from ..shared.expression import EvaluationError
from ..shared.interfaces import HostNames
from .fields import Facts
from .records import read_record
from .rule import SECTIONS, Rule

_LABELS = ("server", "zone", "view", "class", "type")
_MATCHES = Counter("coredns_template_matches_total", "Queries that a template took.", _LABELS)
_TEMPLATE_FAILURES = Counter(
    "coredns_template_template_failures_total",
    "Templates that could not be filled in.",
    (*_LABELS, "section", "template"),
)
_RECORD_FAILURES = Counter(
    "coredns_template_rr_failures_total",
    "Templates whose output was not a record.",
    (*_LABELS, "section", "template"),
)


class Template(Plugin):
    """template CLASS TYPE [ZONES...] { ... }"""

    name = "template"
    in_diagnosis = "run"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        self._rules = [Rule(use, self.block) for use in directive.occurrences]
        self.zones = Zones(zone for rule in self._rules for zone in rule.zones)

    def link(self) -> None:
        denied = [rule.zones for rule in self._rules if rule.fails_only("A")]
        for each in self._rules:
            if each.fails_only("AAAA") and each.zones not in denied:
                self.block.warn(
                    each.directive,
                    f"with {each.rcode} for AAAA, musl (as in Alpine) resolves none of these "
                    "names, not even to IPv4; write rcode NOERROR",
                )
        hosts = self.block.find(HostNames)
        hidden: dict[Rule, list[str]] = {}
        for name in hosts.names() if hosts else ():
            if rule := next((rule for rule in self._rules if rule.hides(name)), None):
                hidden.setdefault(rule, []).append(name)
        for rule, names in hidden.items():
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            self.block.warn(
                rule.directive,
                f"it runs before hosts, and hides the hosts entry {names[0]}{more}; "
                "add a match that leaves such names out, and fallthrough",
            )

    async def serve(self, request: Request, next: Handler) -> Response:
        for rule in self._rules:
            if not (zone := rule.zone_for(request.name, request.query.qclass, request.query.qtype)):
                continue
            try:
                facts = rule.match(request, zone)
            except EvaluationError as error:
                return request.fail(error=f"plugin/{rule.place}: {error}")
            if facts:
                return await _answer(rule, facts)
            if not rule.fallthrough.covers(request.name):
                return request.fail()
        return await next(request)


async def _answer(rule: Rule, facts: Facts) -> Response:
    request = facts.request
    # Codes without a name share one label, so that clients cannot make series at will.
    klass, kind = CLASS_NAMES.get(facts.qclass, ""), TYPE_NAMES.get(facts.qtype, "")
    labels = (request.origin.server, facts.zone, request.view, klass, kind)
    request.count(_MATCHES.labels(*labels))
    sections: dict[str, list[Record]] = {section: [] for section in SECTIONS}
    for section, source, render in rule.records:
        try:
            sections[section] += read_record(render(facts))
        except (EvaluationError, ValueError) as error:
            failures = _RECORD_FAILURES if isinstance(error, ValueError) else _TEMPLATE_FAILURES
            request.count(failures.labels(*labels, section, source))
            return request.fail(error=f"plugin/{rule.place}: {section}: {error}")
    if rule.rcode == "SERVFAIL":
        response = request.fail()
    else:
        answer, truncated = await _follow_aliases(request, sections.pop("answer"))
        response = request.reply(answer, rcode=rule.rcode, **sections)
        response.truncated = truncated
    if rule.extended_error:
        response.add_extended_error(*rule.extended_error)
    return response


async def _follow_aliases(request: Request, records: list[Record]) -> tuple[list[Record], bool]:
    """The records with the addresses of each CNAME behind it, and whether some were cut off."""
    answer, truncated = [], False
    for record in records:
        answer.append(record)
        if record.type == "CNAME" and request.type in ("A", "AAAA"):
            found = await request.lookup(record.target or ".", request.type)
            answer += found.records()[0]
            truncated |= found.truncated
    return answer, truncated
