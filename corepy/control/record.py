"""A record that overrides a name, from a zone-file line. A missing final dot has a meaning here."""

from typing import NamedTuple

from ..wire.codes import IN
from ..wire.names import normalize_name
from ..wire.record import Record
from ..wire.text import parse_record
from .pattern import check_can_be_asked

DEFAULT_TTL = 5


class OverrideSpec(NamedTuple):
    record: Record
    short_name: bool = False
    """Its name had no final dot, so it also stands for what a program writes."""
    short_target: bool = False
    """It is a CNAME whose target had no final dot, and so may be a Service's short name."""

    @property
    def line(self) -> str:
        """In one spelling, which reads as the same again."""
        name, rest = str(self.record).split(" ", 1)
        name = name.removesuffix(".") if self.short_name else name
        return f"{name} {rest.removesuffix('.') if self.short_target else rest}"


def read_override(line: str, default_ttl: int = DEFAULT_TTL) -> OverrideSpec:
    """Raises ValueError."""
    if line.lstrip().startswith("."):  # The parser would only say that a label is empty.
        check_can_be_asked(line.split()[0])
    record = parse_record(line, ".", default_ttl)
    if record.klass != IN:
        raise ValueError("only records of class IN are served")
    name, short_name = read_owner(line.split()[0])
    short_target = False
    if record.type == "CNAME" and record.target != ".":
        target = line.partition(";")[0].replace("(", " ").replace(")", " ").split()[-1]
        check_can_be_asked(target)
        short_target = not target.endswith(".") and "\\#" not in line
    return OverrideSpec(record._replace(name=name), short_name, short_target)


def read_owner(word: str) -> tuple[str, bool]:
    """The name of a record, and whether it was written without a final dot."""
    word = "." if word == "@" else word
    check_can_be_asked(word)
    name = normalize_name(word)
    if "*" in name.removeprefix("*."):
        raise ValueError("a record's wildcard is a whole first label, as in *.example.com")
    return name, not word.endswith(".")


def read_answer(text: str) -> OverrideSpec:
    """An address, a name to lead to, or `[TTL] TYPE DATA`. The record has no name of its own."""
    if len(text.split()) == 1:
        is_ipv4 = text.replace(".", "").isdecimal()
        kind = "AAAA" if text.count(":") > 1 else "A" if is_ipv4 else "CNAME"
        text = f"{kind} {text}"
    # With a TTL of 0, no client keeps the answer once the fault has ended.
    return read_override(f". {text}", 0)
