"""cancel [DURATION]: give up on a query that takes too long."""

import asyncio

from corepy import Directive, Handler, Plugin, Request, Response

from ..shared.repeats import last_use


class Cancel(Plugin):
    name = "cancel"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = last_use(self)
        directive.expect(0, 1, "[DURATION]")
        self._seconds = directive.duration(0, 5.001)
        if not self._seconds:
            raise directive.error("the duration must be more than 0")

    async def serve(self, request: Request, next: Handler) -> Response:
        limit = asyncio.timeout(self._seconds)
        try:
            async with limit:
                return await next(request)
        except TimeoutError:
            if not limit.expired():
                raise
        request.forbid_replay()
        return request.fail(error="context deadline exceeded")
