"""A presigned zone, judged by BIND's validator."""

import subprocess

import dns.dnssec
import dns.zone
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.support.needs import needs

ZONE = """$TTL 300
@ SOA ns admin 1 2h 1h 2w 5m
@ NS ns
ns A 10.0.0.53
www CNAME ns
wild CNAME x.apps
*.apps A 10.0.0.1
m.apps A 10.0.0.2
*.alias CNAME ns
a.empty A 10.0.0.3
moved DNAME apps
child NS ns.child
ns.child A 10.0.0.4
"""
POSITIVE = "; fully validated"
NEGATIVE = "; negative response, fully validated"
VERDICTS = {
    "ns A": POSITIVE,
    "www A": POSITIVE,
    "wild A": POSITIVE,
    "x.apps A": POSITIVE,
    "x.alias A": POSITIVE,
    "m.moved A": POSITIVE,
    "ns TXT": NEGATIVE,
    "x.apps TXT": NEGATIVE,
    "empty A": NEGATIVE,
    "none A": NEGATIVE,
    "zzz A": NEGATIVE,
    "b.empty A": NEGATIVE,
    "child DS": NEGATIVE,
}


@pytest.fixture
def signed(serve, tmp_path):
    zone, key = (
        dns.zone.from_text(ZONE, "z.test.", relativize=False),
        ed25519.Ed25519PrivateKey.generate(),
    )
    public = dns.dnssec.make_dnskey(key.public_key(), "ED25519", flags=257)
    dns.dnssec.sign_zone(zone, keys=[(key, public)], lifetime=3600)
    zone.to_file(str(tmp_path / "db"), relativize=False)
    numbers, data = "257 3 15", public.to_text(chunksize=0).split()[-1]
    (tmp_path / "anchor").write_text(f'trust-anchors {{ z.test. static-key {numbers} "{data}"; }};')
    return serve("z.test {\nbind 127.0.0.1\nfile db\n}")


@needs("delv")
def test_answers_and_denials_validate(signed, tmp_path):
    delv = ["delv", "@127.0.0.1", "-p", str(signed.port), "-a", tmp_path / "anchor", "+root=z.test"]
    for question, verdict in VERDICTS.items():
        name, kind = question.split()
        said = subprocess.run([*delv, f"{name}.z.test", kind], capture_output=True, text=True)
        assert verdict in said.stdout, (question, said.stderr)


def test_signatures_go_only_to_those_who_ask(signed):
    def kinds(section):
        return {records.rdtype.name for records in section}

    assert kinds(signed.ask("none.z.test").authority) == {"SOA"}
    assert kinds(signed.ask("ns.z.test").answer) == {"A"}
    assert kinds(signed.ask("ns.z.test", want_dnssec=True).answer) == {"A", "RRSIG"}
    referral = signed.ask("x.child.z.test", want_dnssec=True)
    assert kinds(referral.authority) == {"NS", "NSEC", "RRSIG"}
