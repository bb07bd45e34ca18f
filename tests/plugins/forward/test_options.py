"""Reading the directive."""

import pytest

from corepy import ConfigError, load_configuration
from tests.support.forwarding import forward


def check(corefile, checking=True):
    return load_configuration("Corefile", corefile, checking=checking)


@pytest.mark.parametrize(
    ("text", "address", "server_name"),
    [
        ("10.0.0.1", "10.0.0.1:53", None),
        ("dns://10.0.0.1:1053", "10.0.0.1:1053", None),
        ("2001:DB8:0::1", "[2001:db8::1]:53", None),
        ("[::1]", "[::1]:53", None),
        ("[::1]:54", "[::1]:54", None),
        ("fe80::1%eth0", "[fe80::1%eth0]:53", None),
        ("[fe80::1%eth0]:54", "[fe80::1%eth0]:54", None),
        ("dns.test:54", "dns.test:54", None),
        ("tls://10.0.0.1", "10.0.0.1:853", "10.0.0.1"),
        ("https://10.0.0.1", "10.0.0.1:443", "10.0.0.1"),
        ("https://[::1]:8443", "[::1]:8443", "::1"),
        ("https://dns.test", "dns.test:443", "dns.test"),
        ("tls://dns.test.", "dns.test.:853", "dns.test"),
        ("tls://10.0.0.1%dns.test", "10.0.0.1:853", "dns.test"),
        ("tls://10.0.0.1%dns.test:10853", "10.0.0.1:10853", "dns.test"),
        ("tls://[::1%dns.test]:10853", "[::1]:10853", "dns.test"),
        ("tls://[::1]%dns.test:10853", "[::1]:10853", "dns.test"),
    ],
)
def test_forms_of_an_upstream(text, address, server_name):
    [target] = check(forward(text)).plugins[0].settings[0].targets
    assert (str(target), target.server_name) == (address, server_name)


@pytest.mark.parametrize(
    ("upstreams", "options", "message"),
    [
        ("", "", "write: forward FROM TO..."),
        ("10.0.0.300", "", "not an IP address, a host name or a file"),
        ("10.0.0.0/8", "", "not an IP address, a host name or a file"),
        ("10.0.0.1,10.0.0.2", "", "not an IP address, a host name or a file"),
        ("10.0.0.1:0", "", "bad port"),
        ("10.0.0.1:dns", "", "bad port"),
        ("https://10.0.0.1/dns-query", "", "write https://10.0.0.1"),
        ("quic://10.0.0.1", "", "DNS over QUIC"),
        ("udp://10.0.0.1", "", "unknown scheme 'udp'"),
        (" ".join(f"10.0.0.{n}" for n in range(16)), "", "at most 15"),
        ("tls://10.0.0.1%a.test", "tls_servername b.test", "keep one"),
        ("10.0.0.1", "tls_servername a..test", "not an IP address or a host name"),
        ("10.0.0.1", "doh_method PUT", "GET, POST"),
        ("10.0.0.1", "force_tpc", "force_tcp"),
        ("10.0.0.1", "force_tcp yes", "one too many"),
        ("10.0.0.1", "policy round-robin", "round_robin"),
        ("10.0.0.1", "except", "missing"),
        ("10.0.0.1", "expire 10", "not a duration"),
        ("10.0.0.1", "max_age 1s", "less than expire"),
        ("10.0.0.1", "max_fails -1", "out of range"),
        ("10.0.0.1", "read_timeout 0s", "more than 0"),
        ("10.0.0.1", "health_check 1s norec", "no_rec"),
        ("10.0.0.1", "health_check 1s domain", "missing"),
        ("10.0.0.1", "next NXDOMAN", "not a DNS response code"),
        ("10.0.0.1", "failover SERVFAIL noerror", "NOERROR is no failure"),
        ("10.0.0.1", "source_address eth0", "not an IP address"),
        ("dns.test", "resolver other.test", "not an IP address"),
        ("tls://10.0.0.1", f"tls {__file__}", "holds no certificate"),
        ("tls://10.0.0.1", f"tls {__file__} {__file__}", "not a certificate and its key"),
    ],
)
def test_mistakes_are_refused_with_their_line(upstreams, options, message):
    with pytest.raises(ConfigError) as raised:
        check(forward(upstreams, options=options))
    assert message in str(raised.value)
    assert str(raised.value).startswith(("Corefile:3", "Corefile:4"))


@pytest.mark.parametrize(
    ("upstream", "options"), [("/absent/resolv.conf", ""), ("tls://10.0.0.1", "tls /absent/ca")]
)
def test_a_missing_file_is_only_a_warning_in_a_check(upstream, options):
    assert "/absent/" in check(forward(upstream, options=options)).warnings[0]
    with pytest.raises(ConfigError, match="cannot read /absent/"):
        check(forward(upstream, options=options), checking=False)


def test_an_empty_resolv_conf_is_an_error_only_if_nothing_else_is_named(tmp_path):
    (path := tmp_path / "resolv.conf").write_text("search test\n")
    with pytest.raises(ConfigError, match="no nameservers found"):
        check(forward(path), checking=False)
    assert not check(forward(path, "10.0.0.1"), checking=False).warnings


def test_max_concurrent_beyond_the_servers_own_limit_warns():
    assert "at most 6144" in check(forward("10.0.0.1", options="max_concurrent 9000")).warnings[0]


@pytest.mark.parametrize(
    ("upstream", "options", "warns"),
    [
        ("consul-dns.consul.svc.Cluster.local.:8600", "", True),
        ("tls://unbound.dns.svc", "", True),
        ("consul-dns.consul.svc.cluster.local", "resolver 10.0.0.1", False),
        ("kube-dns.kube-system.svc.other.local", "", False),
        ("dns.corp.example", "", False),
    ],
)
def test_a_service_of_the_servers_own_cluster_as_an_upstream_warns(upstream, options, warns):
    stub = forward(upstream, options=options)
    assert not check(stub).warnings
    warnings = check(f"{stub}\ncluster.local {{\nkubernetes\n}}").warnings
    assert ["Corefile:3: forward" in w and "cluster IP" in w for w in warnings] == [True] * warns


def test_a_diagnosis_learns_which_upstreams_take_a_name():
    corefile = forward("::1 a.test", zone="test", options="except b.test; }; forward b.test ::2 {")
    upstreams = map(check(corefile).plugins[0].diagnosis_upstream, ["a.test.", "b.test.", "org."])
    assert list(upstreams) == ["::1 a.test", "::2", None]
