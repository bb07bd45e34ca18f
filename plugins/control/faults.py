"""faults: the faults of `control`, written in the Corefile."""

from collections.abc import Iterator
from typing import Any

from corepy import ConfigError, Directive, Handler, Request, Response, now, suggest

from .base import NO_PODS, FaultInjector
from .fault import Fault, inflict
from .fields import FIELDS, SWITCHES


class Faults(FaultInjector):
    name = "faults"
    after = "log"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        self._places: dict[Fault, Directive] = {}
        for use in directive.occurrences:
            if use.args or not use.options:
                raise use.error("the faults go in braces", "begin each with: name PATTERN")
            for place, values in _descriptions(use):
                try:
                    self._places[Fault(**values)] = place
                except ValueError as error:
                    raise _error(place, str(error)) from None

    def link(self) -> None:
        if places := [place for fault, place in self._places.items() if fault.namespace]:
            self.find_pods()
            if self.pod_at is None:
                raise _error(places[0], NO_PODS)

    def activate(self) -> None:
        for fault in self._places:
            fault.began = now()

    async def serve(self, request: Request, next: Handler) -> Response:
        return await inflict(self._places, request, self.pod_at) or await next(request)


def _descriptions(directive: Directive) -> Iterator[tuple[Directive, dict[str, Any]]]:
    """Words may share a line or stand on their own. Each further `name` begins another fault."""
    place, values = directive.options[0], dict[str, Any]()
    for line in directive.options:
        for word, value in _pairs(line):
            if word == "name" and word in values:
                yield place, values
                place, values = line, {}
            elif word in values:
                raise _error(line, f"this fault has {word} twice", "begin each fault with its name")
            values[word] = value
    yield place, values


def _pairs(line: Directive) -> Iterator[tuple[str, Any]]:
    words = iter([line.name, *line.args])
    for word in words:
        if word not in FIELDS:
            fix = f"write: name {word}" if "." in word or "*" in word else suggest(word, FIELDS)
            raise _error(line, f"unknown word {word!r}", fix)
        given = True if word in SWITCHES else next(words, None)
        if given is None:
            raise _error(line, f"{word} needs a value")
        try:
            yield word, FIELDS[word](given)
        except ValueError as error:
            raise _error(line, f"{word}: {error}") from None


def _error(line: Directive, cause: str, fix: str = "") -> ConfigError:
    return ConfigError(line.file, line.line, f"faults: {cause}", fix)
