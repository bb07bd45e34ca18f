"""The reader and the writer, with dnspython as the referee."""

import contextlib
import struct

import dns.flags
import dns.message
import dns.name
import dns.rdata
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepy import (
    TYPES,
    Body,
    Record,
    Response,
    WireError,
    decode_name,
    encode_name,
    make_edns,
    make_query,
    normalize_name,
    parse_record,
)
from corepy.wire.fit import fit
from corepy.wire.query import BadQueryError, parse_query

labels = st.one_of(st.sampled_from([b"a", b"example", b"org"]), st.binary(min_size=1, max_size=20))
names = st.lists(labels, max_size=6).map(lambda parts: dns.name.Name([*parts, b""]))
DATA = [
    "A 192.0.2.1",
    "A 192.0.2.2",
    "AAAA 2001:db8::1",
    "CNAME {}",
    "NS {}",
    "PTR {}",
    "DNAME {}",
    "MX 10 {}",
    "SRV 0 5 80 {}",
    "SOA {} hostmaster.example.org. 1 2 3 4 5",
    'TXT "a b" "\\255\\000"',
    "NSEC {} A MX RRSIG",
    'CAA 0 issue "ca.example"',
    "TYPE65280 \\# 2 c00c",
]
lines = st.builds(
    lambda owner, ttl, data, target: f"{owner} {ttl} IN {data.format(target)}",
    names,
    st.integers(0, 2**31 - 1),
    st.sampled_from(DATA),
    names,
)


def comparable(line):
    owner, ttl, _, kind, data = line.split(" ", 4)
    return dns.name.from_text(owner), int(ttl), dns.rdata.from_text("IN", kind, data)


def refereed(wire):
    message = dns.message.from_wire(wire, one_rr_per_rrset=True)
    return message, [[(s.name, s.ttl, s[0]) for s in part] for part in message.sections[1:]]


def respond(query, *sections):
    response = Response("NOERROR", 0, query.qname)
    response.set_records(*sections)
    return response


@given(names)
def test_names_survive_text_and_dots_only_separate_labels(name):
    text = decode_name(name.to_wire())
    assert encode_name(text) == name.to_wire() == dns.name.from_text(text).to_wire()
    assert text.count(".") == max(len(name) - 1, 1)
    assert text.isprintable() and " " not in text


@pytest.mark.parametrize("name", ["a..b", "a" * 64, "abcdefg." * 32, "a\\", "a\\999", "a\\1b"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ValueError, match="the name"):
        encode_name(name)


@given(names, st.integers(1, 65535), st.booleans(), st.integers(512, 4096))
def test_queries_read_as_dnspython_wrote_them(name, kind, dnssec_ok, size):
    message = dns.message.make_query(name, kind, want_dnssec=dnssec_ok, payload=size)
    query = parse_query(message.to_wire())
    assert (query.id, query.qtype, query.qname) == (message.id, kind, name.to_wire())
    assert query.name == normalize_name(name.to_text())
    assert (query.edns.udp_size, query.edns.dnssec_ok) == (size, dnssec_ok)


@given(names, st.lists(st.lists(lines, max_size=4), min_size=3, max_size=3))
def test_dnspython_reads_what_is_written(name, sections):
    query = make_query(name.to_wire(), 1)
    _, got = refereed(fit(query, respond(query, *sections), True))
    assert got == [[comparable(line) for line in section] for section in sections]


@given(names, st.lists(lines, max_size=6), st.booleans())
def test_a_relayed_reply_keeps_its_records_even_if_a_plugin_looks(name, records, look):
    query = make_query(name.to_wire(), 1, edns=make_edns(4096))
    reply = dns.message.make_response(dns.message.from_wire(query.data))
    reply.answer = [dns.rrset.from_rdata(*comparable(line)) for line in records]
    response = Response.from_wire(reply.to_wire(), query)
    if look:
        assert len(response.answer) == len(records)
    assert refereed(fit(query, response, True))[1][0] == [comparable(line) for line in records]


@given(st.lists(lines, min_size=1, max_size=8))
def test_shuffling_and_new_ttls_keep_the_records(records):
    query = make_query("example.org", 1)
    response = respond(query, records + [f"a.example.org. 1 A 192.0.2.{n}" for n in range(3)])
    before = sorted(record._replace(ttl=7) for record in response.records()[0])
    response.body = response.body.shuffled().with_ttl(7)
    after = response.records()[0]
    assert sorted(r._replace(name=r.name.lower()) for r in after) == sorted(
        r._replace(name=r.name.lower()) for r in before
    )


def test_compression_is_right_past_16_kib():
    query = make_query("big.test", TYPES["CNAME"])
    records = [
        f"host{n}.zone{n // 2}.test. 5 IN CNAME to{n}.zone{n // 2}.test." for n in range(1500)
    ]
    wire = fit(query, respond(query, records), True)
    assert len(wire) > 40_000
    assert refereed(wire)[1][0] == [comparable(line) for line in records]


@pytest.mark.parametrize(
    ("edns", "limit"), [(None, 512), (make_edns(100), 512), (make_edns(900), 900)]
)
def test_truncation_keeps_what_fits(edns, limit):
    query = make_query("Many.Test", 1, edns=edns)
    addresses = [struct.pack("!I", n) for n in range(100)]
    wire = fit(query, Response("NOERROR", 0, query.qname, Body.of_addresses(addresses, 5)), False)
    message, _ = refereed(wire)
    assert limit - 16 < len(wire) <= limit
    assert message.flags & dns.flags.TC and (message.edns == 0) == bool(edns)
    assert message.answer[0].name.to_text() == "Many.Test."


def test_a_reply_packed_for_another_name_is_packed_again():
    other = make_query("a.much.longer.name.test", 1)
    response = respond(other, ["a.much.longer.name.test. 5 CNAME name.test."])
    _, (answer, _, _) = refereed(fit(make_query("x.y", 1), response, False))
    assert answer == [comparable("a.much.longer.name.test. 5 IN CNAME name.test.")]


@given(st.data())
def test_damaged_messages_raise_only_wire_errors(data):
    query = make_query("example.org", 1, edns=make_edns(1232, True, [(10, bytes(8))]))
    records = ["example.org. 5 CNAME a.example.org.", "a.example.org. 5 MX 1 example.org."]
    for wire in (query.data, fit(query, respond(query, records), True)):
        damaged = bytearray(wire[: data.draw(st.integers(len(wire) - 20, len(wire)))])
        for _ in range(data.draw(st.integers(0, 3))):
            damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
        with contextlib.suppress(BadQueryError):
            assert parse_query(bytes(damaged)).name.endswith(".")
        try:
            response = Response.from_wire(bytes(damaged), query)
        except WireError:
            continue
        assert len(response.answer) == len(response.records()[0])


@pytest.mark.parametrize(
    ("line", "origin", "expected"),
    [
        ("www A 192.0.2.1", "test.", "www.test. 3600 IN A 192.0.2.1"),
        ("@ IN 1h30m CNAME @", "test.", "test. 5400 IN CNAME test."),
        ("_a._tcp 5 in srv 0 1 80 web ; note", "test.", "_a._tcp.test. 5 IN SRV 0 1 80 web.test."),
        ('a.test 0 CH TXT "x y"', ".", 'a.test. 0 CH TXT "x y"'),
    ],
)
def test_zone_file_lines(line, origin, expected):
    assert str(parse_record(line, origin)) == expected


@pytest.mark.parametrize(
    "line",
    ["", "a.", "a. 5 IN", "a. A", "a. A ::1", "a. A 1.2.3", "a. NOPE x", "a. MX x", "a. OPT \\# 0"],
)
def test_a_bad_line_says_how_to_write_one(line):
    with pytest.raises(ValueError, match=r"bad record .* write it as"):
        parse_record(line)


def test_long_text_is_split_into_strings():
    assert parse_record(f'a. 1 TXT "{"x" * 300}"') == Record.of_text("a.", 1, "x" * 300)
    assert Record.of_text("a.", 1, "x" * 300).value == f'"{"x" * 255}" "{"x" * 45}"'
