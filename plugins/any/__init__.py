"""any: give ANY queries the short answer of RFC 8482."""

from corepy import Directive, Handler, Plugin, Record, Request, Response

from ..shared.repeats import first_use

_HINFO = b"".join(bytes([len(text)]) + text for text in (b"ANY obsoleted", b"See RFC 8482"))


class Any(Plugin):
    name = "any"
    in_diagnosis = "run"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        first_use(self).expect(0)

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.type != "ANY":
            return await next(request)
        response = request.reply(Record(request.name, "HINFO", 8482, _HINFO))
        response.authoritative = False
        return response
