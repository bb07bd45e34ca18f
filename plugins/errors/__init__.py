"""errors: log why queries failed."""

import asyncio
import logging
from dataclasses import dataclass
from time import monotonic
from typing import Any

from corepy import RCODES, Directive, Plugin, RateLimit, Request, Response, format_duration, suggest

_LEVELS = {
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}


@dataclass
class _Consolidation:
    seconds: float
    pattern: Any
    level: int = logging.ERROR
    show_first: bool = False
    count: int = 0
    timer: asyncio.TimerHandle | None = None


class Errors(Plugin):
    name = "errors"
    sees_dns_updates = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        if directive.expect(0, 1, "[stdout]"):
            directive.choice(0, ["stdout"])
        self._limit = RateLimit(burst=150, per_second=15)
        self._consolidations = []
        for option in directive.known_options("consolidate", "stacktrace"):
            if option.name == "consolidate":
                self._consolidations.append(_read_consolidation(option))
            else:
                option.expect(0)  # a plugin's exception is always logged with its traceback

    def observe(self, request: Request, response: Response, sent: bytes) -> None:
        if response.error is None:
            return
        request.forbid_replay()
        level = logging.ERROR
        for group in self._consolidations:
            if group.pattern.search(response.error):
                group.count += 1
                if group.count == 1:
                    loop = asyncio.get_running_loop()
                    group.timer = loop.call_later(group.seconds, self._summarize, group)
                if group.count > 1 or not group.show_first:
                    return
                level = group.level
                break
        # The log has a limit too, but in a flood even an entry that it drops costs too much.
        if self._limit.allows(monotonic()):
            question = f"{RCODES[response.rcode]} {request.name} {request.type}"
            self.log.log(level, "%s: %s%s", question, response.error, self._limit.take_note())

    def _summarize(self, group: _Consolidation) -> None:
        count, group.count = group.count, 0
        if count > (1 if group.show_first else 0):
            details = count, group.pattern.pattern, format_duration(group.seconds)
            self.log.log(group.level, "%d errors like '%s' occurred in last %s", *details)

    async def stop(self) -> None:
        for group in self._consolidations:
            if group.timer:
                group.timer.cancel()
            self._summarize(group)


def _read_consolidation(option: Directive) -> _Consolidation:
    option.expect(2, 4, "DURATION REGEXP [LEVEL] [show_first]")
    group = _Consolidation(option.duration(0), option.regex(1))
    words = option.args[2:]
    if words and words[0] in _LEVELS:
        group.level = _LEVELS[words.pop(0)]
    if words and words[0] == "show_first":
        group.show_first = bool(words.pop(0))
    if words and words[0] in _LEVELS:
        raise option.error("one level may stand before show_first")
    if words:
        raise option.error(
            f"unknown word {words[0]!r}", suggest(words[0], [*_LEVELS, "show_first"])
        )
    return group
