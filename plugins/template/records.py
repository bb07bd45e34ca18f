"""Reading a template's output, and telling beforehand when it cannot be what was meant."""

import re

from corepy import Record, find_placeholder, parse_record

_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_NAME = re.compile(r"\s*\$?(\.Name|\.Zone|\.Question\.Name)\s*")
# Text from the query is escaped, so each of these gives a part of one field.
_PART_OF_A_FIELD = re.compile(
    r'\s*(\$?(\.\w+)+|index \$?\.(Match|Group) ([0-9]+|"\w+"|`\w+`)|\.Meta "[\w/-]+")\s*'
)
# Between digits, even a name can be a part of an address.
_SAMPLE_NAMES = ("name.example.", ".", "1.", "1.1.", "1.1.1.")
_UNKNOWN = "\0"
_ADDRESS = re.compile(r"\S+(?:\s+(?:[0-9]\w*|IN)){0,2}\s+(A|AAAA)\s+([^;()\n\\]+)", re.IGNORECASE)
_NOT_IN_ADDRESS = {"A": re.compile(r"[^0-9.\s\0]"), "AAAA": re.compile(r"[^0-9a-fA-F:.\s\0]")}
_QUERY_PLACEHOLDER = re.compile(
    r"\{([0-9]|[/>.].*|q?name|q?type|remote|local|(client|server)_ip)\}"
)


def read_record(text: str) -> list[Record]:
    """The record in a template's output, if any. Like CoreDNS, read only the first."""
    text = text.strip()
    if "(" not in text:
        text = text.partition("\n")[0]
    return [parse_record(text)] if text else []


def mistake_in(source: str) -> str | None:
    """A warning, if one is certain. A template that computes much is not judged."""
    text = _ACTION.sub(" ", source)
    found = find_placeholder(text)
    if found and ('"' not in text or _QUERY_PLACEHOLDER.fullmatch(found)):
        fix = "write {{ .Name }}, {{ .Remote }}, {{ index .Match 1 }}, or {$NAME} for a variable"
        return f"template does not expand {found}; {fix} of the environment"
    if not all(_PART_OF_A_FIELD.fullmatch(action) for action in _ACTION.findall(source)):
        return None
    faults = [_fault_of(_fill(source, name)) for name in _SAMPLE_NAMES]
    return f"its queries will get SERVFAIL: {faults[0]}" if all(faults) else None


def _fill(source: str, name: str) -> str:
    known = {".Class": "IN"}
    return _ACTION.sub(
        lambda action: (
            name if _NAME.fullmatch(action[1]) else known.get(action[1].strip(), _UNKNOWN)
        ),
        source,
    ).strip()


def _fault_of(line: str) -> str | None:
    address = _ADDRESS.fullmatch(line)
    if address and _NOT_IN_ADDRESS[kind := address[1].upper()].search(address[2]):
        shown = address[2].replace(_UNKNOWN, "...")
        return f"an {kind} record holds an address, not {shown!r}; for a name, write a CNAME"
    owner, rest = re.split(r"(?=\s)|$", line, maxsplit=1)
    if _UNKNOWN in rest:
        return None
    try:
        read_record(("name." if _UNKNOWN in owner else owner) + rest)
    except ValueError as error:
        return str(error)
    return None
