"""minimal: send only the answer section of a positive reply."""

from corepy import Directive, Handler, Plugin, Request, Response

from ..shared.repeats import first_use


class Minimal(Plugin):
    name = "minimal"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        first_use(self).expect(0)

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        body = response.body
        if (body.authorities or body.additionals) and response.kind == "answer":
            response.set_records(response.records()[0])
        return response
