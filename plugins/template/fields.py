"""The data that a template can read: `.Name`, `.Group.x` and so on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from corepy import AD, CD, CLASS_NAMES, RD, TYPE_NAMES, decode_name

from ..shared.expression import Scope
from ..shared.expression.functions import opcode, query_id


@dataclass(slots=True)
class Facts(Scope):
    """A query that a template took."""

    zone: str = "."
    regex: str = ""
    captures: list[str] = field(default_factory=list)
    qclass: int = 0
    qtype: int = 0
    """For a query of type or class ANY, the template's own."""
    locals: dict[object, Any] = field(default_factory=dict)
    """The values of $variables, by their declaration, and of the dot, by its `with` or `range`."""
    jump: str = ""
    """A `break` or `continue` that is on its way out to its `range`."""


Getter = Callable[[Facts], Any]


def _flag(bit: int) -> Getter:
    return lambda facts: bool(facts.request.query.flags & bit)


FIELDS: dict[str, Getter] = {
    ".Zone": lambda facts: facts.zone,
    ".Name": lambda facts: facts.request.name,
    ".Regex": lambda facts: facts.regex,
    ".Class": lambda facts: CLASS_NAMES[facts.qclass],
    ".Type": lambda facts: TYPE_NAMES[facts.qtype],
    ".Match": lambda facts: facts.captures,
    ".Group": lambda facts: facts.groups,
    ".Var": lambda facts: facts.variables,
    ".Remote": lambda facts: facts.request.client,
    ".Question.Name": lambda facts: decode_name(facts.request.query.qname),
    ".Question.Qtype": lambda facts: facts.request.query.qtype,
    ".Question.Qclass": lambda facts: facts.request.query.qclass,
    ".Message.Id": lambda facts: query_id(facts.request),
    ".Message.Opcode": lambda facts: opcode(facts.request),
    ".Message.RecursionDesired": _flag(RD),
    ".Message.AuthenticatedData": _flag(AD),
    ".Message.CheckingDisabled": _flag(CD),
}
STRUCTS = ("", ".Question", ".Message")
MAPS = (".Group", ".Var")
"""The fields whose keys can follow them, as in `.Group.id`."""
