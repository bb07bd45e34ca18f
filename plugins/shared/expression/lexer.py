"""An expression's text to tokens."""

import re
from collections.abc import Iterator

from .source import SourceError, Token, check_length, unquote
from .values import CorefileText, parse_unsigned

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//.*|/\*(?s:.*?)\*/)
    |(?P<string>'(?>(?:[^'\\]+|\\.)*)'|"(?>(?:[^"\\]+|\\.)*)"|`[^`]*`)
    |(?P<float>(?:[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)(?!\w))
    |(?P<integer>[0-9]\w*)
    |(?P<name>[A-Za-z_]\w*)
    |(?P<symbol>\|\||&&|[=!<>]=|\.\.|\*\*|\?\?|\?\.(?![0-9])|[-+*/%^<>!?:|.,;=\#()\[\]{}])""",
    re.VERBOSE | re.ASCII,
)


def tokenize(source: str) -> Iterator[Token]:
    check_length(source)
    at = 0
    while at < len(source):
        if not (match := _TOKEN.match(source, at)):
            is_quote = source[at] in "'\"`"
            raise SourceError("this quote is never closed" if is_quote else "unknown sign", at)
        if match.lastgroup != "skip":
            yield Token(match.lastgroup or "", match[0], at)
        at = match.end()
    yield Token("end", "", at)


def literal_value(token: Token) -> str | int | float:
    """The value of a string, float or integer token."""
    if token.kind == "string":
        return CorefileText(unquote(token))
    if token.kind == "float":
        return float(token.text)
    try:
        return parse_unsigned(token.text, 10 if token.text.isdecimal() else 0, 63)
    except ValueError as error:
        raise token.error(str(error)) from None
