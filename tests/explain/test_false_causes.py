"""Where `explain` must not blame the cluster, and what it says of the other plugins."""

import pytest

from corepy_commands.causes.lookup import explain_names
from corepy_commands.sources.inputs import Inputs
from tests.support.diagnosis import (
    corefile,
    corepy,
    deployment,
    explain,
    item,
    save,
    service,
)


@pytest.fixture
def app(tmp_path):
    items = service("web"), deployment("web"), service("dev/app"), service("test/redis")
    return "-f", save(tmp_path, *items)


@pytest.mark.parametrize(
    "name",
    "app.localtest.me bbc.co.uk app.dev.test pkg.go.dev redis.io nas.lan gov.za a.b.c.unlisted "  # noqa: SIM905
    "vault.service.consul xn--e1afmkfd.xn--p1ai".split(),
)
def test_an_outside_name_is_no_missing_namespace(app, name):
    assert explain(name, *app)["codes"] == ["leaves-cluster"]


def test_a_name_that_can_be_either_gets_both_readings(app):
    outside, inside = explain("web.prod", *app), explain("ap.dev", *app)
    assert outside["codes"] == ["leaves-cluster"] and "ask for web.default" in outside["notes"][0]
    assert inside["codes"] == ["no-such-service"] and "a public name too" in inside["notes"][0]


def test_a_zone_that_the_corefile_forwards_is_outside(app, tmp_path):
    assert explain("git.acme", *app)["codes"] == ["no-such-namespace"]
    flags = corefile(tmp_path, plugins="forward acme 127.0.0.1:10")
    assert explain("git.acme", *app, *flags)["codes"] == ["leaves-cluster"]


def test_a_plugin_that_was_not_run_comes_first(app, tmp_path):
    flags = *app, *corefile(tmp_path, plugins="k8s_gateway acme")
    assert explain("git.acme", *flags)["codes"] == ["not-checked", "no-such-namespace"]
    assert "is not known to resolve" in corepy("explain", "wbe", *flags).out
    corefile(tmp_path, plugins="route53 acme.:Z1")  # It stands before kubernetes, and nomad behind.
    assert explain("wbe", *flags)["codes"] == ["not-checked", "no-such-service"]
    corefile(tmp_path, plugins="nomad")
    assert explain("wbe", *flags)["codes"] == ["no-such-service"]


def test_a_remote_backend_counts_only_for_its_zones(app, tmp_path):
    flags = *app, *corefile(tmp_path, plugins="etcd acme")
    assert explain("git.acme", *flags)["codes"] == ["not-checked", "leaves-cluster"]
    assert explain("example.com", *flags)["codes"] == ["leaves-cluster"]


def test_a_missing_zone_file_is_not_blamed_for_its_answer(app, tmp_path):
    flags = corefile(tmp_path, plugins="file /nowhere/db.acme acme")
    assert explain("git.acme", *app, *flags)["codes"] == ["not-checked"]


def test_a_rewrite_on_the_way_to_an_upstream_is_shown(app, tmp_path):
    flags = *app, *corefile(tmp_path, plugins="rewrite name git.acme git.example.com")
    report = explain("git.acme", *flags)
    assert report["codes"] == ["leaves-cluster"]
    assert report["steps"][-1]["rewritten_to"] == "git.example.com."
    assert (
        "127.0.0.1:9 (rewritten to git.example.com.)" in corepy("explain", "git.acme", *flags).out
    )


def test_records_and_faults_of_a_namespace(app, tmp_path):
    def of(kind, name, /, **spec):
        return item(kind, f"ci/{name}", "corepy.test/v1", spec=spec)

    objects = [
        of("DNSRecord", "pay", records=["pay.acme. 5 IN A 192.0.2.1"]),
        of("DNSFault", "down", name="web.default.svc.cluster.local", rcode="NXDOMAIN"),
        of("DNSFault", "slow", name="app.dev.*", delay="1m"),
    ]
    flags = *app, "-f", save(tmp_path, *objects, name="objects.yaml")
    flags += corefile(tmp_path, plugins="control 127.0.0.1:0 {\nobjects\n}")
    assert explain("pay.acme", *flags, "-n", "ci")["answers"] == ["pay.acme. 5 IN A 192.0.2.1"]
    assert not explain("pay.acme", *flags)["resolves"]
    (cause,) = explain("pay.acme AAAA", *flags, "-n", "ci")["causes"]
    assert "DNSRecord ci/pay" in cause["message"]
    slow = explain("app.dev", *flags, "-n", "ci")
    assert slow["resolves"] and "DNSFault ci/slow" in slow["notes"][-1]
    (cause,) = explain("web.default", *flags, "-n", "ci")["causes"]
    assert cause["code"] == "stopped-by-corefile" and "DNSFault ci/down" in cause["message"]


def test_a_fault_on_names_that_leave(app, tmp_path):
    flags = *app, *corefile(tmp_path, plugins="faults {\nname * outside rcode REFUSED\n}")
    assert explain("example.com", *flags)["causes"][0]["field"] == "faults"
    assert explain("wbe", *flags)["codes"] == ["no-such-service"]


def test_a_multicluster_zone_is_not_explained_by_local_services(app, tmp_path):
    block = "kubernetes cluster.local clusterset.local {\nmulticluster clusterset.local\n}"
    (tmp_path / "Corefile").write_text(f". {{\n{block}\n}}")
    report = explain("web.default.svc.clusterset.local", *app, "-conf", tmp_path / "Corefile")
    assert report["codes"] == ["not-imported"]


async def test_many_names_against_one_reading(app):
    names = [
        ("web", "A", "default"),
        ("web", "A", "dev"),
        ("a..b", "A", "dev"),
        ("x.org.", "A", ""),
    ]
    found = await explain_names(names, Inputs([str(app[1])]))
    codes = [[cause.code for cause in causes] for causes in found]
    assert codes == [[], ["no-such-service"], [], ["leaves-cluster"]]
