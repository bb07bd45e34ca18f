"""Replies that a plugin wants signed. A signature covers the very bytes that are sent."""

from ..plugin.request import Request
from ..wire.codes import MAX_MESSAGE, MIN_UDP_SIZE, TC
from ..wire.fit import fit
from ..wire.response import Response


def fit_and_sign(request: Request, response: Response, stream: bool) -> bytes:
    """Like `fit`, and signed if the query has a signer."""
    query, signer = request.query, request.trace.signer
    message = fit(query, response, stream)
    if signer is None:
        return message
    limit = query.edns.udp_size if query.edns else MIN_UDP_SIZE
    if response.udp_size:
        limit = min(limit, response.udp_size)
    if len(message) + signer.size > (MAX_MESSAGE if stream else limit):
        # RFC 8945, section 5.3: the records give way, and the client asks again over TCP.
        bare = Response(response.rcode, response.flags | TC, query.qname, options=())
        message = fit(query, bare, stream)
    return signer.sign(message)
