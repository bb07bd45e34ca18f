"""Text to tokens."""

import os
import re
from typing import NamedTuple

from ..redaction import mark_secrets_in
from ..steps import Steps, run_at_once
from .errors import ConfigError

MAX_WORD = 256 << 10
# One match takes many lines of comments, but not all: each repeat costs `re` memory.
_PIECE = re.compile(
    r"(?P<skip>\s+(?:#.*\s*){0,1000}|(?:#.*\s*){1,1000})"
    rf'|"(?P<quoted>(?>(?:[^"\\]+|\\[\s\S]){{0,{MAX_WORD}}}))"|(?P<word>[^\s#]+)'
)
_VARIABLE = re.compile(r"\{\$([^{}]+)\}|\{%([^{}%]+)%\}")
MAX_TOKENS, MAX_CHARACTERS = 500_000, 8 << 20
TOO_MANY_WORDS = (
    f"with its imports, the Corefile has over {MAX_TOKENS} words or {MAX_CHARACTERS >> 20} MiB "
    "of them; import less, or keep the data in hosts or zone files"
)


class Token(NamedTuple):
    text: str
    file: str
    line: int
    starts_line: bool
    quoted: bool

    def is_word(self, text: str) -> bool:
        return self.text == text and not self.quoted

    def error(self, cause: str, fix: str = "") -> ConfigError:
        return ConfigError(self.file, self.line, cause, fix)


def tokenize(text: str, file: str, most: int = MAX_TOKENS) -> list[Token]:
    return run_at_once(tokenizing(text, file, most))


def tokenizing(text: str, file: str, most: int = MAX_TOKENS) -> Steps[list[Token]]:
    tokens, line, starts_line, size = list[Token](), 1, True, 0
    for piece in _PIECE.finditer(text):
        if skipped := piece["skip"]:
            if "\n" in skipped:
                line, starts_line = line + skipped.count("\n"), True
                yield
            continue
        size += (length := len(piece[0]))
        if length > MAX_WORD:
            cause = f"this word is longer than {MAX_WORD >> 10} KiB"
            raise ConfigError(file, line, cause, 'look for a stray "')
        if len(tokens) >= most or size > MAX_CHARACTERS:
            raise ConfigError(file, line, TOO_MANY_WORDS)
        if (quoted := piece["quoted"]) is not None:
            unescaped = quoted.replace('\\"', '"')
            tokens.append(Token(_expand(unescaped), file, line, starts_line, True))
            line, starts_line = line + quoted.count("\n"), False
        elif word := piece["word"]:
            if word.startswith('"'):
                raise ConfigError(file, line, "this quote is never closed", 'add a closing "')
            tokens.append(Token(_expand(word), file, line, starts_line, False))
            starts_line = False
    yield from _marking_secrets(tokens)
    _refuse_joined_brace(tokens)
    return tokens


def _marking_secrets(tokens: list[Token]) -> Steps[None]:
    """In pieces that end with a line that closes a brace, as the context of any secret does."""
    start, closes = 0, False
    for at, token in enumerate(tokens):
        if token.starts_line:
            if closes:
                mark_secrets_in("".join(map(_spelled, tokens[start:at])))
                start = at
                yield
            closes = token.is_word("}")
    mark_secrets_in("".join(map(_spelled, tokens[start:])))


def _refuse_joined_brace(tokens: list[Token]) -> None:
    """Such a { is part of its word, so its } would close the block around it."""
    words = [token for token in tokens if token.text[-1:] in ("{", "}") and not token.quoted]
    if sum(x.text == "}" for x in words) > sum(x.text == "{" for x in words):
        for word in (x for x in words if x.text.endswith("{") and x.text != "{"):
            cause = f"the {{ of {word.text[-80:]!r} has no space before it"
            raise word.error(cause, "put spaces around braces")


def _spelled(token: Token) -> str:
    """With its variables expanded, for a secret often comes from one."""
    return ("\n " if token.starts_line else " ") + (
        f'"{token.text}"' if token.quoted else token.text
    )


def _expand(word: str) -> str:
    if "{" not in word:
        return word
    return _VARIABLE.sub(lambda match: os.environ.get(match[1] or match[2], ""), word)
