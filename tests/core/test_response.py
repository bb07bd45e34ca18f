"""Editing a response, and cutting it to size."""

from ipaddress import ip_address

import dns.message
import pytest

from corepy import Record, Response, make_query, pack_records
from corepy.wire.fit import fit

QUERY = make_query("a.test", 1)


@pytest.mark.parametrize("member", ["kind", "size", "body"])
def test_an_edit_outlives_a_look_at_the_packed_records(member):
    response = Response("NOERROR", 0, QUERY.qname, pack_records(["a.test. 5 A 192.0.2.1"]))
    answer = response.answer
    getattr(response, member)
    answer[0].ttl = 7
    assert [record.ttl for record in response.records()[0]] == [7]


@pytest.mark.parametrize(("address", "type"), [("192.0.2.1", "A"), ("2001:db8::1", "AAAA")])
def test_an_address_may_be_an_ipaddress_object(address, type):
    assert str(Record.of_address("a.", 5, ip_address(address))) == f"a. 5 IN {type} {address}"


@pytest.mark.parametrize("answers", [0, 5, 20, 40])
def test_a_reply_is_cut_between_records(answers):
    sections = (
        [f"a.test. 5 MX {n} mail-{n}.a.test." for n in range(answers)],
        [f"test. 5 NS ns-{n}.test." for n in range(10)],
        [f"ns-{n}.test. 5 A 192.0.2.{n}" for n in range(30)],
    )
    response = Response("NOERROR", 0, QUERY.qname)
    response.set_records(*sections)
    sent = fit(QUERY, response, False)
    message = dns.message.from_wire(sent, one_rr_per_rrset=True)
    kept = [[x.to_text().replace(" IN", "") for x in part] for part in message.sections[1:]]
    assert 512 - 30 < len(sent) <= 512
    assert message.flags & dns.flags.TC
    assert kept == [whole[: len(part)] for whole, part in zip(sections, kept, strict=True)]
