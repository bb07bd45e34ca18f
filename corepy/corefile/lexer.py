"""Text to tokens."""

import os
import re
from typing import NamedTuple

from ..redaction import mark_secrets_in
from .errors import ConfigError

_PIECE = re.compile(
    r'(?P<skip>[^\S\n]+|#.*)|(?P<end>\n)|"(?P<quoted>(?>(?:[^"\\]+|\\[\s\S])*))"|(?P<word>[^\s#]+)'
)
_VARIABLE = re.compile(r"\{\$([^{}]+)\}|\{%([^{}%]+)%\}")
_ESCAPE = re.compile(r"\\[\s\S]")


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


def tokenize(text: str, file: str) -> list[Token]:
    tokens, line, starts_line = [], 1, True
    for piece in _PIECE.finditer(text):
        if piece["end"]:
            line, starts_line = line + 1, True
        elif (quoted := piece["quoted"]) is not None:
            unescaped = _ESCAPE.sub(lambda m: '"' if m[0] == '\\"' else m[0], quoted)
            tokens.append(Token(_expand(unescaped), file, line, starts_line, True))
            line, starts_line = line + quoted.count("\n"), False
        elif word := piece["word"]:
            if word.startswith('"'):
                raise ConfigError(file, line, "this quote is never closed", 'add a closing "')
            tokens.append(Token(_expand(word), file, line, starts_line, False))
            starts_line = False
    mark_secrets_in("".join(map(_spelled, tokens)))
    return tokens


def _spelled(token: Token) -> str:
    """With its variables expanded, for a secret often comes from one."""
    return ("\n " if token.starts_line else " ") + (
        f'"{token.text}"' if token.quoted else token.text
    )


def _expand(word: str) -> str:
    return _VARIABLE.sub(lambda match: os.environ.get(match[1] or match[2], ""), word)
