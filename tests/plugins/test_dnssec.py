import base64
import subprocess
import time

import dns.dnssec
import dns.message
import dns.name
import dns.query
import dns.update
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from corepy.testing import Harness
from tests.support.compare import packaged_coredns
from tests.support.editing import SAVINGS, refusal_of, warnings_of
from tests.support.needs import needs
from tests.support.zones import zone_text

LONGEST = ".".join(["x" * 63] * 3 + ["x" * 54])
RECORDS = """www 7200 A 10.0.0.1
www 7200 A 10.0.0.2
Mail MX 10 WWW
alias CNAME www
wild CNAME x.apps
gone CNAME none
*.apps A 10.0.1.1
a.empty A 10.0.0.3
child NS ns.child
ns.child A 10.0.0.4
safe NS ns
safe DS 1 13 2 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
"""
SERVICE = """
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: None, ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, namespace: shop, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 80}]
endpoints: [ENDPOINTS]
"""
POSITIVE, NEGATIVE = "; fully validated", "; negative response, fully validated"
VERDICTS = {
    **dict.fromkeys(["www A", "mail MX", "alias A", "wild A", "x.apps A", "safe DS"], POSITIVE),
    **dict.fromkeys(["www TXT", "none A", "empty A", "child DS", f"{LONGEST} A"], NEGATIVE),
}


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db").write_text(zone_text(more=RECORDS))
    write_key(tmp_path / "K")


def write_key(stem, flags=257, owner="z.test.", save=str.encode):
    key = ed25519.Ed25519PrivateKey.generate()
    public = dns.dnssec.make_dnskey(key.public_key(), "ED25519", flags=flags)
    seed = base64.b64encode(key.private_bytes_raw()).decode()
    private = f"Private-key-format: v1.3\nAlgorithm: 15 (ED25519)\nPrivateKey: {seed}\n"
    stem.with_suffix(".key").write_bytes(save(f"; a comment\n{owner} IN DNSKEY {public}\n"))
    stem.with_suffix(".private").write_bytes(save(private))
    return dns.dnssec.key_id(public)


def corefile(keys="K", options="", others="file db"):
    return f"z.test {{\nbind 127.0.0.1\ndnssec {{\nkey file {keys}\n{options}\n}}\n{others}\n}}"


def keygen(*flags):
    return subprocess.check_output(["dnssec-keygen", "-q", *flags, "z.test"], text=True).strip()


def validator(server, folder, stem):
    fields = (folder / f"{stem}.key").read_text().partition("DNSKEY")[2].split()
    anchor = f'z.test. static-key {" ".join(fields[:3])} "{"".join(fields[3:])}";'
    (folder / "anchor").write_text(f"trust-anchors {{ {anchor} }};")

    def delv(question):
        name, kind = question.split()
        command = ["delv", "@127.0.0.1", "-p", str(server.port), "-a", "anchor", "+root=z.test"]
        said = subprocess.run([*command, f"{name}.z.test", kind], capture_output=True, text=True)
        return said.stdout + said.stderr

    return delv


async def ask(server, name, type="A"):
    return dns.message.from_wire((await server.ask(name, type, dnssec_ok=True, tcp=True)).wire)


async def validated(server, name, type="A"):
    """The reply, after checking every set of records in its answer and authority."""
    keys = {dns.name.from_text("z.test"): (await ask(server, "z.test", "DNSKEY")).answer[0]}
    reply = await ask(server, name, type)
    for section in (reply.answer, reply.authority):
        for records in (r for r in section if r.rdtype.name != "RRSIG"):
            signatures = reply.find_rrset(section, records.name, "IN", "RRSIG", records.rdtype)
            dns.dnssec.validate(records, signatures, keys)
    return reply


@needs("delv", "dnssec-keygen")
def test_answers_denials_and_updates_validate_also_from_the_cache(serve, tmp_path):
    ksk, zsk = keygen("-a", "ECDSAP256SHA256", "-f", "KSK"), keygen("-a", "ECDSAP256SHA256")
    others = "file db\ncache\nloadbalance\nupdate {\nunsigned\n}"
    server = serve(corefile(f"{ksk}.key {zsk}.private", others=others))
    delv = validator(server, tmp_path, ksk)
    for question, verdict in [*VERDICTS.items()] * 2:
        assert verdict in delv(question), question
    assert POSITIVE in (said := delv("gone A"))
    assert "ncache nxrrset" in said
    update = dns.update.UpdateMessage("z.test.")
    update.add("none", 60, "A", "10.0.0.8")
    dns.query.udp(update, "127.0.0.1", 10, server.port)
    assert POSITIVE in (said := delv("gone A"))
    assert "10.0.0.8" in said


@needs("delv", "dnssec-keygen")
@pytest.mark.parametrize("algorithm", ["RSASHA256", "ECDSAP384SHA384", "ED25519", "ED448"])
def test_the_algorithms_of_dnssec_keygen(serve, tmp_path, algorithm):
    stem = keygen("-a", algorithm)
    delv = validator(serve(corefile(stem)), tmp_path, stem)
    assert POSITIVE in delv("www A")
    assert NEGATIVE in delv("none A")


@needs("coredns")
def test_replies_as_coredns_does(serve, tmp_path):
    def reply(port, question, signed):
        query = dns.message.make_query(*question.split(), want_dnssec=signed)
        message = dns.query.tcp(query, "127.0.0.1", 10, port, one_rr_per_rrset=True)
        lines = [sorted(str(r).lower().split() for r in s) for s in message.sections]
        # Without a signature's times, and the signature that follows from them.
        kept = [[w[:8] + w[10:12] if w[3:4] == ["rrsig"] else w for w in s] for s in lines]
        return message.rcode(), message.flags, kept

    names = ("www", "mail", "alias", "x.apps", "empty", "none")
    questions = [f"{name}.z.test {kind}" for name in names for kind in ("A", "MX")]
    questions += [f"z.test {kind}" for kind in ("DNSKEY", "SOA", "NS", "TXT")]
    ours = serve(corefile()).port
    with packaged_coredns(tmp_path, corefile()) as theirs:
        for question in set(questions) - {"alias.z.test MX"}:
            for signed in (True, False):
                assert reply(ours, question, signed) == reply(theirs, question, signed), question


async def test_with_both_kinds_of_key_each_signs_its_part(tmp_path):
    ksk, zsk = write_key(tmp_path / "K"), write_key(tmp_path / "Z", 256)
    async with Harness(corefile("K Z")) as server:
        keys, signatures = (await validated(server, "z.test", "DNSKEY")).answer
        assert (len(keys), [s.key_tag for s in signatures]) == (2, [ksk])
        assert [s.key_tag for s in (await validated(server, "www.z.test")).answer[1]] == [zsk]


async def test_denials():
    async with Harness(corefile(others="file db\ncache")) as server:
        for _ in range(3):
            assert (await server.ask("none.z.test")).rcode == "NXDOMAIN"
            for name in ("NoNe", "gone"):
                reply = await validated(server, f"{name}.z.test")
                (nsec,) = (r for r in reply.authority if r.rdtype.name == "NSEC")
                assert (reply.rcode(), str(nsec.name).lower()) == (0, "none.z.test.")
                assert str(nsec[0]).startswith(r"\000.none.z.test. HINFO TXT AAAA ")
        assert (await validated(server, "www.z.test", "NSEC")).answer[0].rdtype.name == "NSEC"
        assert len((await server.ask("wild.z.test", dnssec_ok=True)).answer) == 4


async def test_a_cluster_is_signed_and_only_so_many_additional_records(tmp_path):
    pods = ", ".join(f"{{addresses: [10.1.0.{n}]}}" for n in range(100))
    (tmp_path / "web.yaml").write_text(SERVICE.replace("ENDPOINTS", pods))
    async with Harness(corefile(others="kubernetes {\nmanifests web.yaml\n}\nloadbalance")) as s:
        for _ in range(3):
            assert sorted(map(len, (await validated(s, "web.shop.svc.z.test")).answer)) == [1, 100]
        await validated(s, "none.shop.svc.z.test")
        reply = await validated(s, "web.shop.svc.z.test", "SRV")
    assert sorted(r.rdtype.name for r in reply.additional) == ["A"] * 100 + ["RRSIG"] * 64


async def test_a_referral_proves_whether_the_child_is_signed():
    async with Harness(corefile()) as server:
        for name, proof in (("child", "NSEC"), ("safe", "DS")):
            authority = (await ask(server, f"x.{name}.z.test")).authority
            assert {str(records.name) for records in authority} == {f"{name}.z.test."}
            assert [(r.rdtype.name, r.covers.name) for r in authority] == [
                ("NS", "TYPE0"),
                (proof, "TYPE0"),
                ("RRSIG", proof),
            ]


async def test_a_signature_is_renewed_before_it_ends(monkeypatch):
    async def days_left(server):
        return round(((await ask(server, "www.z.test")).answer[1][0].expiration - moment) / 86400)

    moment = time.time()
    monkeypatch.setattr("corepy_plugins.dnssec.signatures.time", lambda: moment)
    async with Harness(corefile()) as server:
        for days, left in ((0, 8), (5, 3), (2, 8)):
            moment += days * 86400
            server.skip(61)
            assert [await days_left(server) for _ in range(3)] == [left] * 3


@pytest.mark.parametrize(("option", "kept"), [("cache_capacity 5", 5), ("", 20)])
@pytest.mark.replay("either")
async def test_the_cache_is_bounded_by_count_and_by_bytes(monkeypatch, option, kept):
    monkeypatch.setattr("corepy_plugins.dnssec.signatures.MAX_BYTES", 8700)
    async with Harness(corefile(options=option)) as server:
        for number in range(50):
            await ask(server, f"{number}.z.test")
        assert len(server.plugin("dnssec")._signatures) == kept


def test_metrics(serve):
    server = serve(corefile(others="file db\nprometheus METRICS"))
    for _ in range(4):
        server.ask("www.z.test", want_dnssec=True)
    names = ("misses_total", "hits_total", "entries")
    assert [server.metric(f"coredns_dnssec_cache_{name}") for name in names] == [2, 6, 2]


@pytest.mark.parametrize("saving", SAVINGS)
async def test_keys_as_people_save_them(tmp_path, saving):
    write_key(tmp_path / "K", save=SAVINGS[saving])
    async with Harness(corefile()) as server:
        assert len((await validated(server, "www.z.test")).answer) == 2


def test_refusals_and_warnings(tmp_path):
    assert "absent.key does not exist here" in warnings_of(corefile("absent"))[0]
    assert "aws_secretsmanager" in refusal_of(corefile(options="key aws_secretsmanager K"))
    write_key(tmp_path / "other", owner="other.test.")
    assert "a key for other.test. cannot sign" in refusal_of(corefile("other"))
    (tmp_path / "other.private").replace(tmp_path / "K.private")
    assert "is not the private key of K.key" in refusal_of(corefile())
    (tmp_path / "K.private").write_text("PrivateKey: AAAA")
    assert "K.private:1: this is not a private key" in refusal_of(corefile())
    (tmp_path / "K.key").write_text("; nothing\nz.test. A 10.0.0.1")
    assert "K.key:2: there is no DNSKEY" in refusal_of(corefile())


@pytest.mark.replay("either")
async def test_a_part_of_a_set_is_not_signed(tmp_path):
    (tmp_path / "db").write_text(zone_text(more="$GENERATE 1-600 big TXT number-$"))
    async with Harness(corefile()) as server:
        assert "tc" in (await server.ask("big.z.test", "TXT", dnssec_ok=True)).flags
        assert len(server.plugin("dnssec")._signatures) == 0
        whole = await server.ask("big.z.test", "TXT", dnssec_ok=True, tcp=True)
        assert [line.split()[3] for line in whole.answer] == ["TXT"] * 600 + ["RRSIG"]


def test_a_cryptography_that_dnspython_cannot_sign_with_is_refused(monkeypatch):
    monkeypatch.setattr(dns.dnssec, "make_dnskey", dns.dnssec._need_pyca)
    refusal = refusal_of(corefile())
    assert "cryptography is too old" in refusal and "pip install '.[dnssec]'" in refusal
