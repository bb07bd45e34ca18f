"""What is said about bad input."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from ..redaction import hide_secrets

_LONG_WORD = re.compile(r"(?<!\S)(\S{100})\S{400,}(\S{20})")


class ConfigError(Exception):
    """Bad input: where it is, what is wrong, and how to fix it. Secrets are hidden."""

    def __init__(self, file: str, line: int, cause: str, fix: str = "") -> None:
        file, cause, fix = map(hide_secrets, (file, cause, fix))
        cause = _LONG_WORD.sub(r"\1...\2", cause)
        place = f"{file}:{line}" if line else file
        super().__init__(f"{place}: {cause}" + (f"; {fix}" if fix else ""))
        self.file, self.line, self.cause, self.fix = file, line, cause, fix


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that a misspelled one probably meant."""
    return next(iter(get_close_matches(word[:100].lower(), list(known), 1, 0.6)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """A fix for an unknown word: the nearest one, or else all of them."""
    words = list(known)
    if match := nearest(word, words):
        return f"did you mean {match!r}?"
    return f"use one of: {', '.join(words)}" if words else "remove it"
