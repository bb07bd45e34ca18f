"""bufsize: cap the EDNS buffer size, so that replies are not fragmented."""

from corepy import Directive, Handler, Plugin, Request, Response

from ..shared.repeats import first_use


class Bufsize(Plugin):
    name = "bufsize"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = first_use(self)
        directive.expect(0, 1, "[SIZE]")
        self._size = directive.integer(0, 1232, low=512, high=4096)

    async def serve(self, request: Request, next: Handler) -> Response:
        edns = request.query.edns
        if edns is None or edns.udp_size <= self._size:
            return await next(request)
        response = await next(request.replace(udp_size=self._size))
        response.udp_size = self._size
        return response
