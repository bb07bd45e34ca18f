"""erratic: fixed answers that are dropped, delayed or truncated, for testing clients."""

import asyncio

from corepy import Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import merged_uses

_ADDRESSES = {"A": "192.0.2.53", "AAAA": "2001:db8::53"}
_LARGE_COUNT = 30
_SYNTAX = {
    "drop": (1, "[AMOUNT]"),
    "truncate": (1, "[AMOUNT]"),
    "delay": (2, "[AMOUNT [DURATION]]"),
    "large": (0, ""),
}


class Erratic(Plugin):
    name = "erratic"
    in_diagnosis = "remote"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        directive.expect(0)
        self._periods: dict[str, int] = {}
        self._delay, self._large, self._queries = 0.0, False, 0
        for option in directive.known_options(*_SYNTAX):
            option.expect(0, *_SYNTAX[option.name])
            if option.name == "large":
                self._large = True
                continue
            self._periods[option.name] = option.integer(0, 2)
            if option.name == "delay":
                self._delay = option.duration(1, 0.1)
        if not any(self._periods.values()):
            self._periods.setdefault("drop", 2)

    def ready(self) -> bool:
        """Readiness comes and goes too."""
        return 3 <= self._queries < 5

    def search_path(self, request: Request) -> list[str]:
        """For `autopath @erratic`."""
        return ["a.example.org.", "b.example.org."]

    async def serve(self, request: Request, next: Handler) -> Response:
        due = {fault for fault, n in self._periods.items() if n and self._queries % n == 0}
        self._queries += not request.traced
        if "drop" in due:
            return request.drop()
        if "delay" in due:
            request.extend_deadline(self._delay)
            await asyncio.sleep(self._delay)
        if request.type == "AXFR":
            records = _zone(request.name)
            return request.reply(records if "truncate" in due else [*records, records[0]])
        if request.type not in _ADDRESSES:
            return request.fail()
        count = _LARGE_COUNT if self._large and request.type == "A" else 1
        record = Record.of_address(request.name, 0, _ADDRESSES[request.type])
        response = request.reply([record] * count)
        response.truncated = "truncate" in due
        return response


def _zone(name: str) -> list[Record]:
    a, b = (f"{host}.{name.lstrip('.')}" for host in "ab")
    timers = 2018050825, 7200, 3600, 1209600, 3600
    return [
        Record.of_soa(name, 0, "sns.dns.icann.org.", "noc.dns.icann.org.", *timers),
        Record.of_target(name, "NS", 0, b),
        Record.of_target(name, "NS", 0, a),
        Record.of_address(a, 0, "2001:bd8::53"),
        Record.of_address(b, 0, "2001:500::54"),
    ]
