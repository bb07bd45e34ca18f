import pytest
from dns.resolver import NoNameservers, resolve_at


def database_address(server):  # the code under test
    return resolve_at(server.host, "db.example.com.", port=server.port)[0].address


def test_an_outage(dns):
    dns.add_record("db.example.com. 5 IN A 192.0.2.9")

    with dns.fault("db.*", rcode="SERVFAIL"), pytest.raises(NoNameservers):
        database_address(dns)

    assert database_address(dns) == "192.0.2.9"
    assert [query.rcode for query in dns.queries("db.example.com")] == ["SERVFAIL", "NOERROR"]
