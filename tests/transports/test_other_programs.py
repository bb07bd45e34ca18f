"""kdig, dig and curl as clients, and CoreDNS as a gRPC peer."""

import base64
import subprocess

import dns.message
import dns.query
import pytest

from tests.support.compare import packaged_coredns
from tests.support.encrypted import HOST, query, values, write_certificate
from tests.support.needs import needs
from tests.support.server import eventually, free_port

ZONE = """@ 60 SOA ns hostmaster 1 60 60 60 60
@ 60 NS ns
ns 60 A 192.0.2.1
www 60 CNAME ns
sub 60 NS ns.sub
ns.sub 60 A 192.0.2.2
""" + "".join(f"big 60 TXT {n}{'x' * 200}\n" for n in range(100))
QUESTIONS = [("ns", "A"), ("www", "A"), ("ns", "MX"), ("no", "A"), ("a.sub", "A"), ("big", "TXT")]


def run(*command, **how):
    return subprocess.run(command, capture_output=True, timeout=60, check=True, **how).stdout


@needs("kdig")
@pytest.mark.parametrize("flag", ["tls", "https", "https-get"])
def test_kdig(server, flag):
    """Debian builds it without QUIC."""
    port = str(server.port_of[flag.removesuffix("-get")])
    trust = f"+tls-ca={server.ca}", "+tls-hostname=dns.test"
    command = "kdig", f"@{HOST}", "-p", port, f"+{flag}", *trust, "+timeout=20", "+short"
    assert run(*command, "a.test").split() == [b"192.0.2.1"]
    assert len(run(*command, "big.test").split()) == 3000


@needs("dig")
@pytest.mark.parametrize("flag", ["tls", "https", "https-get"])
def test_dig(server, flag):
    port = str(server.port_of[flag.removesuffix("-get")])
    found = run("dig", f"@{HOST}", "-p", port, f"+{flag}", "+timeout=20", "+short", "a.test")
    assert found.split() == [b"192.0.2.1"]


@needs("curl")
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl(server, version):
    url = f"https://{HOST}:{server.port_of['https']}/dns-query"
    curl = "curl", "-qsS", "--noproxy", "*", f"--http{version}", "--cacert", server.ca
    curl += "-w", "%{http_version}"
    posted = run(*curl, "--data-binary", "@-", url, input=query())
    got = run(*curl, f"{url}?dns={base64.urlsafe_b64encode(query()).decode().rstrip('=')}")
    assert posted == got and got.endswith(version.encode())
    assert values(got[: -len(version)]) == ["192.0.2.1"]


@needs("kdig", "curl")
def test_proxy_headers_from_kdig_and_curl(start):
    server = start("proxyproto\n log\n whoami", schemes=["https"])
    proxy = "+proxy=192.0.2.7#4007-192.0.2.53#53"
    assert b"192.0.2.7" in run("kdig", f"@{HOST}", "-p", str(server.port), proxy, "who.example")
    url = f"https://{HOST}:{server.port_of['https']}/dns-query"
    curl = "curl", "-qsS", "--noproxy", "*", "--haproxy-protocol", "--cacert", server.ca
    assert values(run(*curl, "--data-binary", "@-", url, input=query())) == ["192.0.2.1"]


@needs("coredns")
@pytest.mark.parametrize("encrypted", [False, True])
def test_coredns_in_both_directions(serve, tmp_path, encrypted):
    """Each program forwards to each, and all four ways give the same replies."""
    write_certificate(tmp_path)
    (tmp_path / "zone").write_text(ZONE)
    tls = (
        ("tls cert.pem key.pem", "tls ca.pem\n tls_servername dns.test") if encrypted else ("", "")
    )
    ours, theirs = [free_port() for _ in range(3)], [free_port() for _ in range(3)]

    def corefile(own, *forwarders):
        text = f"grpc://example:{own} {{\n bind {HOST}\n {tls[0]}\n file zone\n}}\n"
        for port, to in zip(forwarders, (ours[0], theirs[0]), strict=True):
            text += f".:{port} {{\n bind {HOST}\n grpc . {HOST}:{to} {{\n {tls[1]}\n }}\n}}\n"
        return text

    def reply(port, name, type):
        message = dns.message.make_query(f"{name}.example", type, id=7, use_edns=0)
        return sorted(dns.query.tcp(message, HOST, 20, port).to_text().splitlines())

    serve(corefile(*ours), wait=False).wait_for_log("corepy-", seconds=60)
    with packaged_coredns(tmp_path, corefile(*theirs).replace(f".:{theirs[2]}", ".")) as own:
        eventually(lambda: "rcode NOERROR" in reply(own, "ns", "A"))
        for question in QUESTIONS:
            expected = reply(own, *question)
            for port in (theirs[1], *ours[1:]):
                assert reply(port, *question) == expected, question
