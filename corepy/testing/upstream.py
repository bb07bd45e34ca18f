"""The rest of the world, for a plugin that is tested alone."""

from collections.abc import Iterable

from ..plugin.base import Handler, Plugin
from ..plugin.order import COREDNS_ORDER
from ..plugin.request import Request
from ..wire.names import normalize_name
from ..wire.response import Response, to_records


def upstream_of(lines: Iterable[str]) -> type[Plugin]:
    """A plugin for the end of the chain. It has these records, and no other name exists."""
    records = to_records(lines)

    class Upstream(Plugin):
        name = "test_upstream"
        after = COREDNS_ORDER[-1]
        replayable = True

        async def serve(self, request: Request, next: Handler) -> Response:
            owned = [record for record in records if normalize_name(record.name) == request.name]
            if not owned:
                return request.deny()
            return request.reply(r for r in owned if r.type in (request.type, "CNAME"))

    return Upstream
