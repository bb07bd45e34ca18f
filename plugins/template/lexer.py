"""A Go template's text to tokens."""

import re
from collections.abc import Iterator

from ..shared.expression.source import SourceError, Token, check_length

_OPEN = re.compile(r"\{\{(-\s)?", re.ASCII)
_COMMENT = re.compile(r"/\*.*?\*/(?=(?:\s-)?\}\})", re.ASCII | re.DOTALL)
_IN_ACTION = re.compile(
    r"""(?P<close>\s-\}\}\s*|\}\})
    |(?P<skip>\s)
    |(?P<string>"(?>(?:[^"\\\n]+|\\.)*)"|`[^`]*`)
    |(?P<number>[+-]?[0-9][\w.]*)
    |(?P<field>\$?(?:\.[A-Za-z_]\w*)+|[.$](?![\w.]))
    |(?P<variable>\$\w+(?:\.[A-Za-z_]\w*)*(?![\w.]))
    |(?P<name>[A-Za-z_]\w*)
    |(?P<symbol>:=|[=|(,]|\)(?!\.))""",
    re.VERBOSE | re.ASCII,
)


def tokenize(source: str) -> Iterator[Token]:
    check_length(source)
    at = 0
    while at < len(source):
        opening = _OPEN.search(source, at)
        text = source[at : opening.start() if opening else None]
        if text := text.rstrip(" \t\r\n") if opening and opening[1] else text:
            yield Token("text", text, at)
        if not opening:
            break
        comment = _COMMENT.match(source, opening.end())
        tokens, at = _action(source, opening.start(), (comment or opening).end())
        if not comment:
            yield from tokens
    yield Token("end", "", len(source))


def _action(source: str, start: int, at: int) -> tuple[list[Token], int]:
    """The tokens of one action with its braces, and where the text goes on."""
    tokens = [Token("symbol", "{{", start)]
    while match := _IN_ACTION.match(source, at):
        if match.lastgroup == "close":
            return [*tokens, Token("symbol", "}}", at)], match.end()
        if match.lastgroup != "skip":
            tokens.append(Token(match.lastgroup or "", match[0], at))
        at = match.end()
    if at == len(source):
        raise SourceError("this {{ is never closed", start)
    if source[at] in '"`':
        raise SourceError("this quote is never closed", at)
    raise SourceError("this form is not supported", at)
