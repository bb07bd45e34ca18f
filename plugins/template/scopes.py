"""What the dot and each $variable stand for, at one place in a template."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from ..shared.expression.source import Token
from . import terms
from .fields import STRUCTS, Getter

Dot = str | Token
"""A part of the query, such as "" or ".Question", or else the `with` or `range` that sets it."""


class Scopes:
    def __init__(self) -> None:
        self.dot: Dot = ""
        self.in_range = False
        self._declarations: ChainMap[str, Token] = ChainMap()

    @contextmanager
    def inner(self, dot: Dot | None = None, in_range: bool = False) -> Iterator[None]:
        outer = self.dot, self.in_range, self._declarations
        self.dot = self.dot if dot is None else dot
        self.in_range, self._declarations = self.in_range or in_range, outer[2].new_child()
        yield
        self.dot, self.in_range, self._declarations = outer

    def declare(self, name: Token) -> Token:
        self._declarations[name.text] = name
        return name

    def declaration(self, name: Token) -> Token:
        variable = name.text.partition(".")[0]
        if variable not in self._declarations:
            raise name.error(f"{variable} is not defined; declare it with :=")
        return self._declarations[variable]

    def struct(self, token: Token) -> str | None:
        """The part of the query that this names, if it has fields and is no value itself."""
        start, path = self._locate(token) if token.kind == "field" else (token, "")
        return start + path if isinstance(start, str) and start + path in STRUCTS else None

    def read(self, token: Token) -> Getter:
        """The dot, a field or a variable, with any keys that follow it."""
        start, path = self._locate(token)
        if isinstance(start, str):
            return terms.field(token, start + path)
        return terms.local(start, path.split(".")[1:])

    def _locate(self, token: Token) -> tuple[Dot, str]:
        head, separator, rest = token.text.partition(".")
        path = separator + rest if rest else ""
        return "" if head == "$" else self.declaration(token) if head else self.dot, path
