"""YAML or JSON text to documents, read as kubectl reads them.

PyYAML does the scanning and parsing. Its loaders are not used: they lose lines, recurse without
a limit, and turn text such as 2024-01-01 or 22:22 into dates and numbers.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from ..model.tree import Builder, Fields, Items, Malformed

# One that is never closed ends with its line. Otherwise each opening would search the rest again.
PLACEHOLDER = re.compile(
    r"\{\{.*?(?:\}\}|$)|\{%.*?(?:%\}|$)|\$\{.*?(?:\}|$)|\$\(\w+\)|\$[A-Z_]{2,}", re.MULTILINE
)
_TEMPLATE_LINE = re.compile(r"\s*(?:- +)?(?:[^\s#]+: +)?(?:\{\{|\{%)")
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "yes true on"), (False, "no false off"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000\ufeff]"
_MEANT_AS_SPACE = re.compile(rf"(?:-|[\w./-]+:)?({_ODD_SPACE})")
# What helm and kubectl print around the manifests.
_PRINTED = re.compile(
    r"^(?:(?:WARNING|Warning|Pulled|Digest): |[IWE]\d{4} \d\d:\d\d|\w+\.go:\d+: |level=\w+ ).*"
    r'|^Release ".*|^MANIFEST:$'
    r"|^(?:NOTES:$|NAME: .*\nLAST DEPLOYED: )(?s:.*?)(?=^---\n# Source: |\Z)",
    re.MULTILINE,
)
_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse(text: str, *, must_be_json: bool = False) -> Iterator[Items | None]:
    """The documents of TEXT as they end, with None wherever it may pause. Raises Malformed."""
    try:
        yield from _parse_json(text) if _is_json(text, must_be_json) else _parse_yaml(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise Malformed(line, f"invalid YAML: control character {error.character:#04x}") from None
    except Malformed as error:
        raise _blame(text, error.line, error.message) from None


def unless_template(
    value: object, line: int, message: str, path: tuple[str | int, ...] = ()
) -> Malformed:
    """The fault of a bad value: MESSAGE, unless the value is a template's placeholder."""
    found = isinstance(value, str) and PLACEHOLDER.search(value)
    fault = Malformed(line, _unrendered(found.group()) if found else message)
    fault.unrendered = path if found else ()
    return fault


def _unrendered(placeholder: str) -> str:
    tool = "envsubst" if placeholder.startswith("$") else "helm template"
    return f"unrendered template {placeholder.strip()[:60]}: render it first, as with `{tool}`"


def _is_json(text: str, must_be_json: bool) -> bool:
    if text.lstrip()[:1] not in ("{", "["):
        return False
    try:
        _check_json(text)
    except json.JSONDecodeError as error:
        if must_be_json:
            raise Malformed(error.lineno, f"invalid JSON: {error.msg}") from None
        return False
    except (RecursionError, ValueError):
        return False  # Too deep, or a huge number: the YAML parser names the line.
    return True


def _check_json(text: str) -> None:
    """Accept one JSON value or several in a row, as jq prints them."""
    with suppress(msgspec.DecodeError):
        msgspec.json.decode(text, type=msgspec.Raw)  # Quick, but it names no line.
        return
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: None)
    position = 0
    while (space := _JSON_SPACE.match(text, position)) and space.end() < len(text):
        position = decoder.raw_decode(text, space.end())[1]


def _parse_json(text: str) -> Iterator[Items | None]:
    builder, line = Builder(), 1
    for match in _JSON_TOKEN.finditer(text):
        token = match.group()
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open(Fields(line) if token == "{" else Items(line))
        elif token in ("}", "]"):
            builder.close()
            yield builder.take()
        elif token[0] == '"' and "\\" not in token:
            builder.scalar(token[1:-1], line)
        else:
            builder.scalar(json.loads(token) if token[0] == '"' else _plain(token), line)
    yield builder.take()


def _parse_yaml(text: str) -> Iterator[Items | None]:
    builder, is_ascii = Builder(), text.isascii()
    text = _PRINTED.sub(lambda printed: "\n" * printed[0].count("\n"), text)
    for event in iter(_PARSER(text).get_event, None):  # yaml.parse makes two calls for each.
        mark = event.start_mark
        line = mark.line + 1 if mark else 1
        if isinstance(event, yaml.ScalarEvent):
            if not (is_ascii or event.style):
                _refuse_odd_space(event.value, line)
            literal = event.style or builder.wants_key or (event.tag or "").endswith(":str")
            builder.scalar(event.value if literal else _plain(event.value), line, event.anchor)
        elif isinstance(event, yaml.MappingStartEvent):
            builder.open(Fields(line), event.anchor)
        elif isinstance(event, yaml.SequenceStartEvent):
            builder.open(Items(line), event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            builder.close()
            yield builder.take()
        elif isinstance(event, yaml.AliasEvent):
            builder.alias(str(event.anchor), line)
    yield builder.take()


def _refuse_odd_space(text: str, line: int) -> None:
    """Text from a web page is often indented with these, and YAML takes them for letters."""
    if found := _MEANT_AS_SPACE.match(text):
        name = f"{unicodedata.name(found[1]).lower()} (U+{ord(found[1]):04X})"
        raise Malformed(line, f"invalid YAML: a {name}; replace each with a plain space")


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if len(text) < 40 and _NUMBER.fullmatch(text) else text


def _syntax_fault(text: str, error: yaml.MarkedYAMLError) -> Malformed:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = text.split("\n")
    line = min(line, len(lines))
    message = f"invalid YAML: {error.problem}"
    if re.match(r" *\t", lines[line - 1]):
        message = "invalid YAML: a tab in the indentation; use spaces"
    elif re.search(_ODD_SPACE, lines[line - 1]):
        message += " (this line has a space that is not a plain one, such as U+00A0)"
    elif error.context and error.context_mark and error.context_mark.line + 1 < line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    return _blame(text, line, message)


def _blame(text: str, line: int, message: str) -> Malformed:
    """A template directive at a fault, or just before it, is the real cause."""
    lines = text.split("\n", line)[:line]
    recent = [(number, said) for number, said in enumerate(lines, 1) if said.strip()][-2:]
    for number, said in recent:
        if _TEMPLATE_LINE.match(said) and (found := PLACEHOLDER.search(said)):
            return Malformed(number, _unrendered(found.group()))
    return Malformed(line, message)
