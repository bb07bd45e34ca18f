"""The expression language of `view` and `template`: the part of expr-lang that suits queries.

Text is compiled to closures over a fixed table of functions. Nothing reaches Python's `eval`.
"""

from collections.abc import Mapping

from corepy import Block, Directive

from .functions import FUNCTIONS, PREDICATE_FUNCTIONS, TEMPLATE_FUNCTIONS
from .parser import KEYWORDS, Parser
from .source import SourceError
from .terms import Scope, Term, name_kinds
from .values import EvaluationError, parse_unsigned

__all__ = [
    "RESERVED_NAMES",
    "EvaluationError",
    "Scope",
    "SourceError",
    "Term",
    "compile_expression",
    "parse_unsigned",
    "read_condition",
    "read_expression",
]

RESERVED_NAMES = frozenset({*KEYWORDS, *TEMPLATE_FUNCTIONS, *PREDICATE_FUNCTIONS})
Variables = Mapping[str, type]
"""The kind of each variable of a template."""


def compile_expression(source: str, variables: Variables | None = None) -> Term:
    """With `variables`, even none, it is a template's expression, and may call `group`."""
    functions = FUNCTIONS if variables is None else TEMPLATE_FUNCTIONS
    return Parser(source, functions, variables or {}).parse()


def read_expression(option: Directive, start: int, variables: Variables | None = None) -> Term:
    """The expression that an option's arguments spell, from `start` on."""
    source = " ".join(option.args[start:])
    try:
        return compile_expression(source, variables)
    except SourceError as error:
        cut_off = error.offset >= len(source)
        fix = 'an expression with # or a lone { must stand in "double quotes"' if cut_off else ""
        raise option.error(error.describe(source), fix) from None


def read_condition(option: Directive, block: Block, variables: Variables | None = None) -> Term:
    option.expect(1, None, "EXPRESSION")
    term = read_expression(option, 0, variables)
    if term.kind not in (bool, object):
        block.warn(option, f"this gives {name_kinds([term.kind])}, so it is never true")
    return term
