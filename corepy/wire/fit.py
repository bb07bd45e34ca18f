"""The last step: a response becomes a message that suits the client's EDNS and size."""

from .codes import HEADER_SIZE, MAX_MESSAGE, MIN_UDP_SIZE, OPCODE, QR, RCODES, TC
from .edns import make_edns, pack_opt
from .query import HEADER, Query
from .response import Response
from .writer import pack_body

_RESPONSE_FLAGS = 0x07F0
_AROUND_NAME = HEADER_SIZE + 4
_pack_header = HEADER.pack
_SERVFAIL = RCODES["SERVFAIL"]


def fit(query: Query, response: Response, stream: bool) -> bytes:
    """Pack the reply. Records that do not fit are left off, and TC says so."""
    edns, qname, rcode = query.edns, query.qname, RCODES[response.rcode]
    body = response._body if response._objects is None else response.body
    front = len(qname) + _AROUND_NAME
    if edns is None:
        if front + len(body.data) <= MIN_UDP_SIZE and response.qname == qname and rcode <= 0xF:
            # What glibc and musl ask for, as a rule: a small reply with no OPT record.
            flags = QR | query.flags & OPCODE | response.flags & _RESPONSE_FLAGS | rcode
            head = _pack_header(
                query.id, flags, 1, body.answers, body.authorities, body.additionals
            )
            return head + query.data[12:front] + body.data
        opt, room = b"", (MAX_MESSAGE if stream else MIN_UDP_SIZE) - front
        if rcode > 0xF:
            rcode = _SERVFAIL
    else:
        if 0 < response.udp_size < edns.udp_size:
            edns = make_edns(response.udp_size, edns.dnssec_ok, edns.options)
        room = (MAX_MESSAGE if stream else edns.udp_size) - front
        if response.options is None and rcode <= 0xF:
            opt = edns.echo
        else:
            opt = pack_opt(edns.udp_size, edns.dnssec_ok, response.options or (), rcode)
        # Options are a courtesy: they give way before records do.
        if len(opt) > room or (response.options and len(opt) + len(body.data) > room):
            opt = pack_opt(edns.udp_size, edns.dnssec_ok, (), rcode)
        room -= len(opt)
    flags = QR | query.flags & OPCODE | response.flags & _RESPONSE_FLAGS | rcode & 0xF
    data, answers, authorities, extras = body.data, body.answers, body.authorities, body.additionals
    renamed = response.qname != qname and response.qname.lower() != qname.lower()
    if renamed or len(data) > room:
        if body.compressed and not renamed:
            data, (answers, authorities, extras) = body.cut(room)
        else:
            data, (answers, authorities, extras) = pack_body(qname, response.records(), room)
        if answers + authorities + extras < len(body.ttl_offsets):
            flags |= TC
    header = _pack_header(query.id, flags, 1, answers, authorities, extras + 1 if opt else extras)
    return header + query.data[HEADER_SIZE:front] + data + opt
