"""nsid: tell a client that asks which server answered (RFC 5001)."""

import socket

from corepy import Directive, Handler, Plugin, Request, Response

_NSID = 3
_MAX_SIZE = 1024


class Nsid(Plugin):
    name = "nsid"
    in_diagnosis = "skip"
    replayable = True

    def __init__(self, directive: Directive) -> None:
        self._data = (" ".join(directive.args) or socket.gethostname()).encode()
        if len(self._data) > _MAX_SIZE:
            raise directive.error(f"the identifier is longer than {_MAX_SIZE} bytes", "shorten it")

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        if any(code == _NSID for code, _ in request.options):
            others = (option for option in response.options or () if option[0] != _NSID)
            response.options = (*others, (_NSID, self._data))
        return response
