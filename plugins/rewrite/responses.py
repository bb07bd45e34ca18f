"""The rules that leave the query alone: ttl, rcode and cname."""

from corepy import RCODE_NAMES, RCODES, Record, parse_integer

from .patterns import absolute, read_match_type, read_pattern
from .rules import Draft, Exchange, Revision, Rule
from .words import Words

_MAX_TTL = 2**32 - 1
_OPEN_END = 2**31 - 1


class _ByName(Rule, Revision):
    """Revises the response if the query's name matches."""

    def __init__(self, words: Words, arguments: int) -> None:
        pattern = read_pattern(words, read_match_type(words, arguments), replaces=False)
        self._substitute, self.ending = pattern.substitute, pattern.ending

    def apply(self, exchange: Exchange) -> bool:
        if self._substitute(exchange.request.name) is None:
            return False
        exchange.revisions.append(self)
        return True


class TtlRule(_ByName):
    """ttl [TYPE] NAME SECONDS|[MIN]-[MAX]"""

    def __init__(self, words: Words) -> None:
        super().__init__(words, 2)
        self._low, self._high = words.value("TTL", _parse_ttl_range)

    async def revise(self, draft: Draft) -> None:
        draft.change_records(self._clamp)

    def _clamp(self, record: Record) -> Record:
        return record._replace(ttl=min(max(record.ttl, self._low), self._high))


def _parse_ttl_range(text: str) -> tuple[int, int]:
    first, dash, last = text.partition("-")
    if not (first + last).isdecimal():
        raise ValueError(f"{text!r} is not a TTL; write seconds, as in 30, 30-300, -300 or 30-")
    low = parse_integer(first or "0", 0, _MAX_TTL)
    high = parse_integer(last, 0, _MAX_TTL) if last else _OPEN_END if dash else low
    if low > high:
        raise ValueError(f"the TTL range {text} ends before it begins")
    return low, high


class RcodeRule(_ByName):
    """rcode [TYPE] NAME FROM TO"""

    def __init__(self, words: Words) -> None:
        super().__init__(words, 3)
        self._old = words.value("response code to match", _parse_rcode)
        self._new = words.value("new response code", _parse_rcode)

    async def revise(self, draft: Draft) -> None:
        if draft.response.rcode == self._old:
            draft.response.rcode = self._new


def _parse_rcode(text: str) -> str:
    return RCODE_NAMES[parse_integer(text, 0, 23) if text.isdecimal() else RCODES[text]]


class CnameRule(Rule, Revision):
    """cname [TYPE] FROM TO"""

    takes_every_query = True

    def __init__(self, words: Words) -> None:
        kind = read_match_type(words, 2)
        # Unlike the other rules, CoreDNS adds no final dot to a part of a name here.
        pattern = read_pattern(words, kind, spell=absolute if kind == "exact" else str.lower)
        if kind == "suffix" and not pattern.old.endswith("."):
            words.warn(f"no CNAME target ends with {pattern.old!r}; add the final dot")
        self._substitute = pattern.substitute

    def apply(self, exchange: Exchange) -> bool:
        exchange.revisions.append(self)
        return True

    async def revise(self, draft: Draft) -> None:
        request, answer = draft.exchange.request, draft.sections[0]
        aliases = [record for record in answer if record.type == "CNAME"]
        for index, alias in enumerate(aliases):
            if target := self._substitute((alias.target or "").lower()):
                found = await request.lookup(target, request.type)
                if not found.dropped:
                    answer[:] = [*aliases[:index], alias.with_target(target), *found.records()[0]]
                    draft.response.truncated = found.truncated
                return
