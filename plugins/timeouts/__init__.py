"""timeouts: how long TCP clients may take, and how much they may ask."""

from corepy import Directive, Plugin

_DURATIONS = ("read", "write", "idle")
_DAY = 24 * 3600


class Timeouts(Plugin):
    name = "timeouts"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        for use in directive.occurrences:
            use.expect(0)
            if not use.options:
                raise use.error("it sets nothing", "add read, write, idle or maxtcpqueries")
            for option in use.known_options(*_DURATIONS, "maxtcpqueries"):
                if option.name in _DURATIONS:
                    setattr(self.block.timeouts, option.name, _seconds(option))
                else:
                    self.block.timeouts.max_queries = _max_queries(option)


def _seconds(option: Directive) -> float:
    (text,) = option.expect(1, usage="DURATION")
    seconds = option.integer() if text.isdecimal() else option.duration()
    if not 1 <= seconds <= _DAY:
        raise option.error(f"{text} is out of range", "it must be from 1s to 24h")
    return seconds


def _max_queries(option: Directive) -> int:
    option.expect(1, usage="MAXIMUM")
    if (count := option.integer(low=-1)) == 0:
        raise option.error("0 would allow no query", "write -1 for no limit")
    return max(count, 0)
