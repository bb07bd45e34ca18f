"""docs/compatibility.md tells the truth about every CoreDNS plugin and option."""

import re
from pathlib import Path

import pytest

from corepy import COREDNS_ORDER
from corepy.plugin.registry import installed_plugins
from tests.support.editing import refusal_of, warnings_of

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| \[(\w+)\]\(plugins/\1\.md\) \| (\w+) \|(.*)\|(.*)\|$", re.MULTILINE)

# For each plugin: how its line starts, and a use of each option that CoreDNS 1.14.7 has.
USES = {
    "acl": ("acl", "allow net 10.0.0.0/8; block type A; filter type AAAA; drop net *"),
    "auto": (
        "auto",
        """directory d; reload 1m + directory d; reload_by_mtime + directory d;
        fallthrough + directory d""",
    ),
    "dnssec": ("dnssec", "key file absent; cache_capacity 100"),
    "dnstap": (
        "dnstap listen tls://127.0.0.1:6000 full",
        """tls c k; identity a + tls c k; version 1 + tls c k; extra x + tls c k;
        skipverify + tls c k""",
    ),
    "etcd": (
        "etcd",
        """path /skydns; endpoint http://127.0.0.1:2379; credentials a b; tls c k ca;
        min-lease-ttl 30s; max-lease-ttl 1h; fallthrough""",
    ),
    "grpc": (
        "grpc . 127.0.0.1",
        "except a.test; tls; tls_servername a.test; policy sequential; fallthrough",
    ),
    "grpc_server": ("grpc_server", "max_streams 10; max_connections 10"),
    "https": ("https", "max_connections 10"),
    "pprof": ("pprof", "block 1"),
    "proxyproto": ("proxyproto", "allow 10.0.0.0/8; default use; udp_session_tracking 30s"),
    "quic": ("quic", "max_streams 10; worker_pool_size 10"),
    "secondary": (
        "secondary a.test",
        """transfer from 127.0.0.1; catalog + transfer from 127.0.0.1;
        fallthrough + transfer from 127.0.0.1""",
    ),
    "tls": (
        "tls c k",
        """client_auth nocert; keylog k.log; acme a.test; email a@a.test; ca x; storage d;
        ca_root f; resolver 127.0.0.1""",
    ),
    "tsig": ("tsig", "secret k. c2VjcmV0; secrets absent; require all; require_opcode UPDATE"),
    "bind": ("bind 127.0.0.1 ::1", "except ::1"),
    "cache": (
        "cache",
        """success 5000 60 5; denial 5000 60 5; prefetch 2 1m 10%; servfail 5s; keepttl;
        serve_stale 1h verify 1s 30s 30s; disable denial a.test;
        serve_stale_policy prefer_positive + serve_stale""",
    ),
    "dns64": ("dns64", "prefix 64:ff9b::/96; translate_all; allow_ipv4"),
    "erratic": ("erratic", "drop 2; truncate 2; delay 2 1s; large"),
    "errors": ("errors", "stacktrace; consolidate 1m timeout warning show_first"),
    "file": ("file db", "reload 1m; reload_by_mtime; fallthrough; upstream"),
    "forward": (
        "forward . 127.0.0.1",
        """except a.test; force_tcp; prefer_udp; expire 10s; max_age 1m; max_idle_conns 5;
        read_timeout 1s; max_fails 2; max_connect_attempts 2; doh_method GET; tls;
        tls_servername a.test; policy sequential; health_check 1s no_rec domain a.test;
        max_concurrent 10; next NXDOMAIN; next_on_nodata; failfast_all_unhealthy_upstreams;
        failover SERVFAIL; source_address 127.0.0.1; resolver 127.0.0.1""",
    ),
    "header": ("header", "query set rd; response clear aa"),
    "health": ("health", "lameduck 5s"),
    "hosts": (
        "hosts absent",
        "ttl 5; no_reverse; reload 1s; fallthrough; fallthrough_unsupported + fallthrough",
    ),
    "k8s_external": ("kubernetes\nk8s_external a.test", "apex dns; ttl 5; headless; fallthrough"),
    "kubernetes": (
        "kubernetes cluster.local",
        """endpoint http://127.0.0.1:8001; tls c k ca + endpoint https://127.0.0.1:6443;
        kubeconfig absent context; apiserver_qps 5; apiserver_burst 10; apiserver_max_inflight 5;
        namespaces a; namespace_labels a=b; labels a in (b); pods verified; endpoint_pod_names;
        ttl 5; noendpoints; fallthrough; ignore empty_service; multicluster cluster.local; zonal;
        startup_timeout 1s""",
    ),
    "loadbalance": ("loadbalance weighted absent", "prefer 10.0.0.0/8; reload 1s"),
    "local": ("local", "localhost_prefix off"),
    "log": ("log", "class denial error"),
    "prometheus": ("prometheus", "runtime_metrics; tls absent"),
    "ready": ("ready", "monitor continuously"),
    "rewrite": (
        "rewrite stop",
        """name suffix .a.test .b.test; type ANY A; class CH IN; ttl a.test 5-30;
        rcode a.test SERVFAIL NOERROR; cname a.test b.test; edns0 subnet set 24 56;
        name regex (.*) {1} + answer auto""",
    ),
    "template": (
        "template IN A",
        """match a; var n 1; expr true; answer "a. 1 A 10.0.0.1"; additional "a. 1 A 10.0.0.1";
        authority "a. 1 NS b."; rcode NXDOMAIN; ederror 15 blocked; fallthrough; upstream""",
    ),
    "timeouts": ("timeouts", "read 1s; write 1s; idle 1s; maxtcpqueries 1"),
    "transfer": ("transfer", "to *; source 127.0.0.1 + to *"),
    "view": ("view a", "expr incidr(client_ip(), '10.0.0.0/8')"),
}


def words_in(text):
    return re.findall(r"`([\w-]+)`", text)


PAGE = (DOCS / "compatibility.md").read_text()
ROWS = {name: cells for name, *cells in ROW.findall(PAGE)}
MISSING = words_in(PAGE.partition("## Missing plugins")[2].partition("\n## ")[0])


def test_every_plugin_is_listed_once_and_on_the_right_side():
    assert sorted([*ROWS, *MISSING]) == sorted(COREDNS_ORDER)
    assert set(ROWS) == set(COREDNS_ORDER) & set(installed_plugins())


@pytest.mark.parametrize("name", MISSING)
def test_a_missing_plugin_is_refused_by_name(name):
    assert f"{name!r} is a CoreDNS plugin that" in refusal_of(f". {{\n{name}\n}}")


@pytest.mark.parametrize("name", ROWS)
def test_a_plugin_is_different_if_its_page_says_how(name):
    page = (DOCS / f"plugins/{name}.md").read_text()
    assert ROWS[name][0] == ("different" if "## Differences from CoreDNS" in page else "supported")


@pytest.mark.parametrize("name", ROWS)
def test_options_are_accepted_or_refused_as_listed(name):
    accepted, refused = map(words_in, ROWS[name][1:])
    start, uses = USES.get(name, (name, ""))
    tried = set()
    for use in filter(None, uses.split(";")):
        lines = use.split(" + ")
        option = lines[0].split()[0]
        corefile = "\n".join([". {", start + " {", *lines, "}", "}"])
        if option in refused:
            assert option in refusal_of(corefile)
        else:
            warnings_of(corefile)
        tried |= {line.split()[0] for line in lines}
    assert tried == {*accepted, *refused}
