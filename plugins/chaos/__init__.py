"""chaos: tell the version, the authors and the host's name in class CH."""

import socket

from corepy import CLASSES, VERSION, Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import first_use

_CH = CLASSES["CH"]


class Chaos(Plugin):
    name = "chaos"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = first_use(self)
        version, host = directive.text(0, f"corepy-{VERSION}"), socket.gethostname()
        texts = {
            "version.bind.": [version],
            "version.server.": [version],
            "authors.bind.": sorted(set(directive.args[1:])) or ["the corepy authors"],
            "hostname.bind.": [host],
            "id.server.": [host],
        }
        self._records = {name: [_record(name, text) for text in texts[name]] for name in texts}
        self.block.any_class = True

    async def serve(self, request: Request, next: Handler) -> Response:
        records = self._records.get(request.name)
        if not records or request.query.qclass != _CH or request.type != "TXT":
            return await next(request)
        response = request.reply(records)
        response.authoritative = False
        return response


def _record(name: str, text: str) -> Record:
    data = text.encode()[:255]
    return Record(name, "TXT", 0, bytes([len(data)]) + data, _CH)
