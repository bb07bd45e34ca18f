"""A query whose text is as awkward as a client can make it."""

from corepy import Request, make_query
from corepy.plugin.request import Origin
from corepy.plugin.trace import Trace

AWKWARD = 'a "b" ;c\n(d) \\'


def awkward_request():
    query = make_query(bytes([len(AWKWARD)]) + AWKWARD.encode() + b"\x0210\x04test\0", 1)
    origin = Origin("udp", "127.0.0.1", 53, "dns://:53", None)
    request = Request(query.name, "A", query, ("10.0.0.7", 4000), origin, Trace(0, 0, False))
    request.set_metadata("a/b", AWKWARD)
    return request
