"""The options of the `kubernetes` directive, and its refusals."""

from pathlib import Path

import pytest

from corepy import ConfigError, load_configuration
from corepy.kube import Selector, Source
from corepy_plugins.kubernetes.options import Options


def load(*lines, zones="cluster.local", key="."):
    text = "\n".join([f"{key} {{", f"kubernetes {zones} {{", *lines, "}", "}"])
    configuration = load_configuration("/nowhere/Corefile", text, checking=True)
    return configuration.plugins[0].options, configuration.warnings


def test_defaults():
    assert load() == (Options(), [])


def test_zones_come_from_the_block():
    options, _ = load(zones="", key="10.96.0.0/16 Cluster.Test")
    assert options.zones == ("96.10.in-addr.arpa.", "cluster.test.")


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("ttl 0", {"ttl": 0}),
        ("pods verified", {"pods": "verified"}),
        ("endpoint_pod_names", {"endpoint_pod_names": True}),
        ("noendpoints", {"endpoints": False}),
        ("ignore empty_service", {"ignore_empty_service": True}),
        ("zonal\nexplain", {"zonal": True, "explain": True}),
        ("namespaces a b\nnamespaces c", {"namespaces": frozenset("abc")}),
        ("labels a in (b, c),!d", {"labels": Selector.parse("a in (b, c),!d")}),
        ("namespace_labels a=b", {"namespace_labels": Selector.parse("a=b")}),
        ("fallthrough", {"fallthrough": (".",)}),
        ("fallthrough ip6.arpa", {"fallthrough": ("ip6.arpa.",)}),
        ("startup_timeout 1m", {"startup_timeout": 60}),
    ],
)
def test_options(lines, fields):
    assert load(lines)[0] == Options(**fields)


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("manifests a /b", {"manifests": (Path("/nowhere/a"), Path("/b"))}),
        ("kubeconfig /nowhere/k prod", {"kubeconfig": Path("/nowhere/k"), "context": "prod"}),
        (
            "endpoint https://127.0.0.1:1\ntls c k a",
            {"endpoint": "https://127.0.0.1:1", "tls": (Path("c"), Path("k"), Path("a"))},
        ),
        (
            "apiserver_qps 2.5\napiserver_burst 3\napiserver_max_inflight 4",
            {"qps": 2.5, "burst": 3, "max_inflight": 4},
        ),
    ],
)
def test_sources(lines, fields):
    assert load(lines)[0].source == Source(**fields)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("tll 5", "ttl"),
        ("ttl", "missing"),
        ("ttl 3601", "from 0 to 3600"),
        ("pods insecure verified", "one too many"),
        ("pods verifed", "verified"),
        ("pods", "disabled, insecure, verified"),
        ("ignore empty", "empty_service"),
        ("zonal yes", "one too many"),
        ("namespaces", "NAMESPACE..."),
        ("labels a in b", "cannot read 'a in b'"),
        ("startup_timeout 5", "with a unit"),
        ("apiserver_qps nan", "requests a second"),
        ("apiserver_qps -1", "requests a second"),
        ("tls a b", "CERT KEY CACERT"),
        ("namespace_labels a\nnamespaces b", "together with namespaces"),
        ("kubeconfig a\nmanifests b", "together with manifests"),
        ("zonal\nnoendpoints", "remove noendpoints"),
        ("multicluster clusterset.local", "not one of the plugin's zones"),
        ("manifests_namespace shop", "it needs manifests"),
        ("upstream", "retired"),
        ("resyncperiod 5m", "retired"),
        ("transfer to *", "write the transfer plugin"),
    ],
)
def test_refusals(lines, message):
    with pytest.raises(ConfigError, match="Corefile:3") as refusal:
        load(lines)
    assert message in str(refusal.value)


def test_reverse_zones_alone_are_refused():
    with pytest.raises(ConfigError, match="only reverse zones"):
        load(zones="in-addr.arpa 10.0.0.0/8")


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("endpoint http://127.0.0.1:1 http://127.0.0.1:2", "only the first URL"),
        ("endpoint http://127.0.0.1:1\nkubeconfig /nowhere/k", "no effect beside kubeconfig"),
        ("tls c k a", "no effect without endpoint"),
    ],
)
def test_what_coredns_ignores_gets_a_warning(lines, warning):
    assert warning in load(lines)[1][0]


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("app", True),
        ("!app", False),
        ("app==web,tier!=db", True),
        ("app in (api, web), tier notin (db)", True),
        ("app notin (web)", False),
        ("example.com/team=", False),
    ],
)
def test_selectors(selector, matches):
    assert Selector.parse(selector).matches({"app": "web"}) is matches
