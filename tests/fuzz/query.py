"""Any bytes from a client are refused, or get a reply that is sound and fits."""

import dns.edns
import dns.message

from corepy import Record, Response, decode_name, encode_name, make_query, pack_records
from corepy.wire.fit import fit
from corepy.wire.query import BadQueryError, parse_query

_OPTIONS = [dns.edns.GenericOption(10, bytes(8)), dns.edns.ECSOption("10.1.2.0", 24)]
SEEDS = [
    dns.message.make_query(name, kind, id=1, **how).to_wire()
    for name, kind in [("web.shop.svc.cluster.local", "A"), (r"a\.b.\000.X", "TXT"), (".", "NS")]
    for how in [{}, {"use_edns": 0}, {"options": _OPTIONS, "want_dnssec": True}]
]


def check(data):
    try:
        query = parse_query(data)
    except BadQueryError as error:
        assert error.reply is None or len(error.reply) <= len(data)
        return
    assert query.name == decode_name(query.qname.lower())
    assert query.name.isprintable() and " " not in query.name
    assert encode_name(query.name) == query.qname.lower()
    records = [Record.of_text(query.name, 5, "x" * 200)] * 3
    response = Response("NOERROR", 0, query.qname, pack_records(records))
    for stream in (False, True):
        sent = fit(query, response, stream)
        assert len(sent) <= (65535 if stream else query.edns.udp_size if query.edns else 512)
        read = Response.from_wire(sent, make_query(query.qname, query.qtype, query.qclass))
        assert read.truncated == (len(read.records()[0]) < len(records))
