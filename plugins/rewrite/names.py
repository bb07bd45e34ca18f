"""The name rule, with its answer rewrites."""

from corepy import Record, decode_name, encode_name

from .patterns import Pattern, Substitution, by_text, read_match_type, read_pattern
from .rules import Draft, Exchange, Revision, Rule
from .words import Words

# Where the name that `answer value` changes begins in a record's data.
_VALUE_OFFSETS = {"CNAME": 0, "DNAME": 0, "NS": 0, "PTR": 0, "SOA": 0, "MX": 2, "SRV": 6}


class Renaming(Revision):
    """Changes the owners of records, the names in their data, or both."""

    def __init__(self, substitute: Substitution, *, owners: bool, values: bool) -> None:
        self._substitute, self.owners, self._values = substitute, owners, values

    async def revise(self, draft: Draft) -> None:
        draft.change_records(self._rename)

    def _rename(self, record: Record) -> Record:
        if self.owners and (owner := self._substitute(record.name.lower())):
            record = record._replace(name=owner)
        if self._values and (span := _find_value(record)):
            data, (start, end) = record.rdata, span
            if value := self._substitute(decode_name(data[start:end].lower())):
                record = record._replace(rdata=data[:start] + encode_name(value) + data[end:])
        return record


def _find_value(record: Record) -> tuple[int, int] | None:
    """Where in a record's data the name stands that it points to."""
    data, start = record.rdata, _VALUE_OFFSETS.get(record.type)
    try:
        if record.type == "NAPTR":
            start = 4
            for _ in ("flags", "service", "regexp"):
                start += 1 + data[start]
        if start is None:
            return None
        end = start
        while 0 < data[end] < 64:
            end += 1 + data[end]
        return None if data[end] else (start, end + 1)
    except IndexError:
        return None  # nothing checks an upstream's NAPTR data before this


def _back_to(original: str, rewritten: str) -> Substitution:
    """Maps the rewritten name, and the names below it, back."""
    below = by_text("suffix", "." + rewritten, "." + original.removeprefix("."))
    return lambda name: original if name == rewritten else below(name)


def _reversed_suffix(pattern: Pattern) -> Substitution:
    """If the rule strips a suffix, the root, which owns the SOA of many denials, stays as it is."""
    substitute = by_text("suffix", pattern.new, pattern.old)
    return lambda name: None if name == "." else substitute(name)


class NameRule(Rule):
    """name [TYPE] FROM TO [answer auto | answer name FROM TO | answer value FROM TO]..."""

    def __init__(self, words: Words) -> None:
        pattern = read_pattern(words, read_match_type(words, 2))
        self._substitute, self.ending = pattern.substitute, pattern.ending
        self.new_name = pattern.new.lstrip(".") if pattern.kind in ("exact", "suffix") else ""
        """What the rewritten names are, or end with, if that is known."""
        auto, self._renamings = _read_answer_rewrites(words)
        self._maps_back = pattern.kind == "exact" or (auto and pattern.kind != "suffix")
        if auto and pattern.kind == "suffix":
            self._renamings.insert(0, Renaming(_reversed_suffix(pattern), owners=True, values=True))
        if not self._maps_back and not self._renamings:
            _warn_of_foreign_answers(words, pattern)

    def apply(self, exchange: Exchange) -> bool:
        request = exchange.request
        if (name := self._substitute(request.name)) is None:
            return False
        exchange.request = request.replace(name=name)
        if self._maps_back:
            back = _back_to(request.name, exchange.request.name)
            exchange.revisions.append(Renaming(back, owners=True, values=True))
        exchange.revisions += self._renamings
        return True


def _read_answer_rewrites(words: Words) -> tuple[bool, list[Renaming]]:
    """Whether `answer auto` is among them, and the others."""
    auto, renamings = False, list[Renaming]()
    if words.peek() != "answer":
        return auto, renamings
    while words:
        words.optional("answer")
        part = words.choice("answer rewrite", ("auto", "name", "value"))
        if part == "auto" or (part == "name" and words.optional("auto")):
            auto = True
        else:
            substitute = read_pattern(words, "regex").substitute
            renamings.append(Renaming(substitute, owners=part == "name", values=part == "value"))
    if auto and any(renaming.owners for renaming in renamings):
        raise words.error("answer auto and answer name exclude each other", "keep one")
    return auto, renamings


def _warn_of_foreign_answers(words: Words, pattern: Pattern) -> None:
    if pattern.old != pattern.new:
        words.warn(
            f"this {pattern.kind} rule has no answer rewrite, so its answers carry the new name, "
            "and resolvers such as glibc's reject them; add: answer auto"
        )
