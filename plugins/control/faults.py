"""faults: the faults of `control`, written in the Corefile."""

from collections.abc import Awaitable, Iterator
from functools import partial

from corepy import ConfigError, Directive, Handler, Request, Response, Version, now
from corepy.control.fault import WordError, read_words

from ..shared.public_names import has_public_ending
from .injector import NO_PODS, NO_SERVICES, FaultInjector
from .rules.fault import Fault, FaultSet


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
        self.find_cluster()
        for fault, place in self._places.items():
            if self.cluster and _needs_pods(fault):
                self.cluster.need_pods()
            elif not self.cluster and (fault.scope.namespace or fault.name.service):
                raise _error(place, NO_PODS if fault.scope.namespace else NO_SERVICES)

    def activate(self) -> None:
        for fault in self._places:
            fault.began = now()
        # There is one listener, and `control` tells for both.
        has_control = any(plugin.name == "control" for plugin in self.block.configuration.plugins)
        if self.cluster and self._unknown and not has_control:
            self.cluster.follow_pods(self.not_pods.note_pod)

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        if self._faults.outside:
            next = partial(self.guard_exit, next)
        if buckets := self._faults.plain.near(request):
            return self.inflict(buckets, next, request)
        return next(request)


def _needs_pods(fault: Fault) -> bool:
    """Whether it is for one namespace's pods, or its name means something else in each."""
    name = fault.name
    if fault.scope.namespace or name.service:
        return bool(fault.scope.namespace or not name.namespace)
    return not (name.is_literal or name.text.endswith("*.") or has_public_ending(name.text))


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
