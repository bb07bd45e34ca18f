"""How `explain`, `records` and `lint` print causes, and what they could not check."""

import json
import sys
import textwrap
from typing import TextIO

from corepy import printable

from .cause import Cause
from .facts import Facts

_WIDTH = 100


def cause_json(cause: Cause) -> dict[str, object]:
    place = cause.place
    return {
        "code": cause.code,
        "message": cause.message,
        "object": cause.object,
        "field": cause.field or None,
        "file": place and place.file,
        "line": place and place.line,
        "fix": cause.fix,
    }


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def unchecked(facts: Facts) -> list[str]:
    return list(dict.fromkeys(facts.unchecked))


def print_unchecked(facts: Facts, file: TextIO | None = None) -> None:
    for note in unchecked(facts):
        print(wrapped("could not check: ", note, "  "), file=file or sys.stdout)


def wrapped(lead: str, text: str, indent: str) -> str:
    """Folded only for a terminal, so that a pipe to grep sees whole lines."""
    text = printable(text)
    if not sys.stdout.isatty():
        return lead + text
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
