"""faults: the faults of `control`, written in the Corefile."""

from collections.abc import Awaitable, Iterator
from functools import partial

from corepy import ConfigError, Directive, Handler, Request, Response, Version, now
from corepy.control.fault import WordError, read_words

from .injector import NO_PODS, FaultInjector
from .rules.fault import Fault, FaultSet, concerning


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
            if self.cluster is None:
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


def _read(directive: Directive) -> Iterator[tuple[Fault, Directive]]:
    if directive.args or not directive.options:
        raise directive.error("the faults go in braces", "begin each with: name PATTERN")
    lines = directive.options
    try:
        specs = read_words([line.name, *line.args] for line in lines)
    except WordError as error:
        raise _error(lines[error.line], str(error)) from None
    for at, spec in specs:
        fault = Fault(spec)
        fault.source = f"the fault at {lines[at].file}:{lines[at].line}"
        yield fault, lines[at]


def _error(line: Directive, cause: str) -> ConfigError:
    return ConfigError(line.file, line.line, f"faults: {cause}")
