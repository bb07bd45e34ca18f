"""The values in a template's actions, each as a function of the query."""

from collections.abc import Sequence
from typing import Any

from corepy import Request

from ..shared.expression.source import Token
from ..shared.expression.values import EvaluationError, parse_unsigned, show
from .fields import FIELDS, MAPS, Facts, Getter
from .functions import FUNCTIONS, MAX_ARGUMENTS

_JUNCTIONS = ("and", "or")
_META = (".Meta", "$.Meta")


def is_function(token: Token) -> bool:
    return token.text in FUNCTIONS or token.text in (*_JUNCTIONS, *_META)


def constant(value: Any) -> Getter:
    return lambda _: value


def integer(token: Token) -> int:
    try:
        number = parse_unsigned(token.text.lstrip("+-"), 0, 63)
    except ValueError:
        raise token.error("only whole numbers of up to 63 bits are supported") from None
    return -number if token.text[0] == "-" else number


def local(declaration: Token, keys: Sequence[str]) -> Getter:
    def read(facts: Facts) -> Any:
        value = facts.locals[declaration]
        for key in keys:
            if not isinstance(value, dict):
                fix = f"for the query's own, write $.{key}"
                raise EvaluationError(f"{show(value)!r:.100} has no field {key}; {fix}")
            value = value.get(key)
        return value

    return read


def field(token: Token, path: str) -> Getter:
    if not path:
        raise token.error("this form is not supported; name a field, as in .Name")
    owner, _, key = path.rpartition(".")
    if owner in MAPS:
        items = FIELDS[owner]
        return lambda facts: items(facts).get(key)
    if path not in FIELDS:
        match = {name.lower(): name for name in FIELDS}.get(path.lower())
        fix = f"did you mean {match!r}?" if match else f"use one of: {', '.join(FIELDS)}, .Meta"
        raise token.error(f"the field {path} is unknown or not supported; {fix}")
    return FIELDS[path]


def _metadata(request: Request, label: str) -> str:
    request.forbid_caching()  # it may be about the client
    return request.metadata(label) or ""


def call(name: Token, arguments: Sequence[Getter]) -> Getter:
    if name.text in _META:
        _check_count(name, arguments, 1, 1)
        return lambda facts: _metadata(facts.request, str(arguments[0](facts)))
    if name.text in _JUNCTIONS:
        _check_count(name, arguments, 1, MAX_ARGUMENTS)
        return _junction(name.text == "or", arguments)
    apply, least, most = FUNCTIONS[name.text]
    _check_count(name, arguments, least, most)

    def evaluate(facts: Facts) -> Any:
        try:
            return facts.made(apply(*[argument(facts) for argument in arguments]))
        except ValueError as error:
            raise EvaluationError(f"{name.text}: {error}") from None

    return evaluate


def _check_count(name: Token, arguments: Sequence[Getter], least: int, most: int) -> None:
    if not least <= len(arguments) <= most:
        wanted = least if least == most else f"{least} to {most}"
        raise name.error(f"{name.text} takes {wanted} arguments, not {len(arguments)}")


def _junction(decisive: bool, arguments: Sequence[Getter]) -> Getter:
    """The first argument that settles the matter, or else the last."""

    def evaluate(facts: Facts) -> Any:
        for argument in arguments[:-1]:
            if bool(value := argument(facts)) is decisive:
                return value
        return arguments[-1](facts)

    return evaluate
