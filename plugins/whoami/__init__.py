"""whoami: tell the client its own address, port and transport."""

from corepy import Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import first_use


class Whoami(Plugin):
    name = "whoami"
    in_diagnosis = "run"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        first_use(self).expect(0)

    async def serve(self, request: Request, next: Handler) -> Response:
        service = f"_{request.transport}.{request.name.lstrip('.')}"
        records = [Record.of_address(request.name, 0, request.client)]
        if len(service) < 255:
            records.append(Record.of_target(service, "SRV", 0, ".", 0, 0, request.client_port))
        return request.reply(additional=records)
