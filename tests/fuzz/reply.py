"""Any bytes from an upstream are a WireError, or records that survive every way of reading."""

import dns.message
import dns.rrset

from corepy import TYPES, Response, WireError, make_edns, make_query
from corepy.wire.fit import fit

_QUERY = make_query("a.example.", TYPES["ANY"])
_RENAMED = make_query("b.test.", TYPES["ANY"], edns=make_edns(1232))
_DATA = [
    "A 192.0.2.1",
    "AAAA 2001:db8::1",
    "CNAME b.example.",
    "DNAME example.",
    "MX 10 a.example.",
    "SRV 0 5 80 a.example.",
    "SOA ns.example. admin.example. 1 2 3 4 5",
    'TXT "a" "b c"',
    'NAPTR 1 2 "u" "sip" "" a.example.',
    'CAA 0 issue "example"',
    'HTTPS 1 . alpn="h2" port=443',
    "NSEC b.example. A RRSIG",
    "DS 1 8 1 " + "ab" * 20,
    "RRSIG A 8 2 60 20300101000000 20200101000000 1 example. AAAA",
    "LOC 52 22 23 N 4 53 32 E 2m",
]


def _seed(index):
    message = dns.message.make_response(dns.message.make_query("a.example.", "ANY", id=1))
    for offset, section in enumerate([message.answer, message.authority, message.additional]):
        kind, data = _DATA[index - offset].split(maxsplit=1)
        section.append(dns.rrset.from_text("a.example.", 60, "IN", kind, data))
    message.use_edns(index % 2 - 1)
    return message.to_wire()


SEEDS = [_seed(index) for index in range(len(_DATA))]


def _caseless(sections):
    return [[(r.name.lower(), r.type, r.ttl, r.rdata.lower()) for r in part] for part in sections]


def check(data):
    try:
        response = Response.from_wire(data, _QUERY)
    except WireError:
        return
    records = response.records()
    for query in (_QUERY, _RENAMED):
        passed_on = Response.from_wire(fit(query, response, True), query)
        assert passed_on.truncated or _caseless(passed_on.records()) == _caseless(records)
        assert len(fit(query, response, False)) <= (1232 if query.edns else 512)
    cached = Response(response.rcode, 0, response.qname, response.body.with_ttl(7).shuffled())
    aged = [[record._replace(ttl=7) for record in section] for section in records]
    assert [*map(sorted, _caseless(cached.records()))] == [*map(sorted, _caseless(aged))]
    assert all(str(record) for section in records for record in section)
    assert len(response.answer) == len(records[0])
    assert _caseless(response.records()) == _caseless(records), "a look at .answer changed them"
