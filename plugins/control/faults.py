"""faults: the faults of `control`, written in the Corefile."""

from collections import deque
from collections.abc import Awaitable, Iterator
from functools import partial
from typing import Any

from corepy import ConfigError, Directive, Handler, Request, Response, Version, now, suggest

from .base import NO_PODS, FaultInjector
from .fault import Fault, FaultSet, concerning
from .fields import FIELDS, SWITCHES


class Faults(FaultInjector):
    name = "faults"
    after = "log"
    repeatable = True
    in_diagnosis = "run"
    judged = Version(), 0

    def __init__(self, directive: Directive) -> None:
        self._places = dict(pair for use in directive.occurrences for pair in _read(use))
        self._faults = FaultSet(self._places)

    @property
    def faults(self) -> FaultSet:
        return self._faults

    def link(self) -> None:
        if places := [place for fault, place in self._places.items() if fault.scope.namespace]:
            self.find_pods()
            if self.pod_at is None:
                raise _error(places[0], NO_PODS)

    def activate(self) -> None:
        for fault in self._places:
            fault.began = now()

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        if self._faults.outside:
            next = partial(self.guard_exit, next)
        if faults := concerning(self._faults.plain, request):
            return self.inflict(faults, next, request)
        return next(request)


def fault_bodies(directive: Directive) -> list[dict[str, Any]]:
    """The faults of a `faults` directive, as `POST /faults` takes them."""
    return [fault.body() for fault, _ in _read(directive)]


def _read(directive: Directive) -> Iterator[tuple[Fault, Directive]]:
    if directive.args or not directive.options:
        raise directive.error("the faults go in braces", "begin each with: name PATTERN")
    for place, values in _descriptions(directive):
        try:
            fault = Fault.of(values)
        except ValueError as error:
            raise _error(place, str(error)) from None
        fault.source = f"the fault at {place.file}:{place.line}"
        yield fault, place


def _descriptions(directive: Directive) -> Iterator[tuple[Directive, dict[str, Any]]]:
    """Words may share a line or stand on their own. Each further `name` begins another fault."""
    place, values = directive.options[0], dict[str, Any]()
    for line in directive.options:
        for word, value in _pairs(line):
            # A fault with `outside` needs no name, so there the line's first word tells.
            complete = "name" in values or ("outside" in values and line is not place)
            if word == "name" and complete:
                yield place, values
                place, values = line, {}
            elif word == "except":
                value = values.get(word, ()) + value
            elif word in values:
                raise _error(line, f"this fault has {word} twice", "begin each fault with its name")
            values[word] = value
    yield place, values


def _pairs(line: Directive) -> Iterator[tuple[str, Any]]:
    words = deque([line.name, *line.args])
    while words:
        word = words.popleft()
        if word not in FIELDS:
            fix = f"write: name {word}" if _is_pattern(word) else suggest(word, FIELDS)
            raise _error(line, f"unknown word {word!r}", fix)
        if not words and word not in SWITCHES:
            raise _error(line, f"{word} needs a value")
        given: str | bool = word in SWITCHES or words.popleft()
        while word == "except" and words and _is_pattern(words[0]):
            given = f"{given},{words.popleft()}"
        try:
            yield word, FIELDS[word](given)
        except ValueError as error:
            raise _error(line, f"{word}: {error}") from None


def _is_pattern(word: str) -> bool:
    return "." in word or "*" in word


def _error(line: Directive, cause: str, fix: str = "") -> ConfigError:
    return ConfigError(line.file, line.line, f"faults: {cause}", fix)
