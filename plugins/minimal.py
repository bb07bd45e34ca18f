"""minimal: send only the answer section of a positive reply."""

from corepy import Handler, Plugin, Request, Response


class Minimal(Plugin):
    name = "minimal"
    replayable = True

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        body = response.body
        if (body.authorities or body.additionals) and response.kind == "answer":
            response.set_records(response.records()[0])
        return response
