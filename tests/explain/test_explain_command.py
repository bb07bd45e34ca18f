"""`corepy explain`: its flags, the search path, and the rest of the Corefile."""

import subprocess

import pytest

from tests.support.diagnosis import ROOT, corefile, corepy, explain, records, values
from tests.support.server import COREPY

APP = ROOT / "examples/app"


def walked(report):
    return [(step["name"], step["result"]) for step in report["steps"]]


def test_a_short_name_is_tried_last_as_it_is():
    assert walked(explain("x.y", "-n", "shop", "-f", APP)) == [
        ("x.y.shop.svc.cluster.local.", "NXDOMAIN"),
        ("x.y.svc.cluster.local.", "NXDOMAIN"),
        ("x.y.cluster.local.", "NXDOMAIN"),
        ("x.y.", "FORWARDED"),
    ]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("web.default.svc.cluster.local", 4),
        ("web.default.svc.cluster.local.", 1),
        ("db-0.db.default.svc.cluster.local", 1),
    ],
)
def test_ndots_decides_what_is_tried_first(name, steps):
    report = explain(name, "-f", APP)
    assert report["resolves"] and len(report["steps"]) == steps


def test_search_domains_that_make_a_name_too_long_are_left_out():
    name = ".".join(["a" * 61] * 4)
    assert walked(explain(name, "-f", APP)) == [(f"{name}.", "FORWARDED")]


def test_an_address_is_asked_in_reverse():
    (address,) = values(records("-f", APP), "web.default")
    assert explain(address, "-f", APP)["answers"][0].endswith("PTR web.default.svc.cluster.local.")


def test_the_namespace_is_also_that_of_the_manifests():
    assert explain("web", "-n", "shop", "-f", APP)["name"] == "web.shop.svc.cluster.local."


def test_manifests_from_a_pipe():
    text = (APP / "db.yaml").read_bytes()
    ran = subprocess.run(
        [*COREPY, "explain", "-f", "-", "db-0.db"], input=text, capture_output=True
    )
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert ran.stdout.startswith(b"db-0.db A resolves")


def test_a_corefile_brings_its_own_manifests():
    assert explain("db-0.db", "-conf", ROOT / "Corefile.example")["resolves"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "NAME"),
        ("web AXFR", "not a record type"),
        ("web BOGUS", "not a record type"),
        ("a..b", "empty label"),
        ("http://web:80 A", "takes no TYPE"),
        ("web -n Shop!", "not the name of a namespace"),
        ("web -o xml", "is not one of"),
        ("web -f missing.yaml", "missing.yaml: cannot read the manifests"),
        ("web -f . --context c", "-f reads no cluster"),
        ("web -f .", "there is no object"),
        ("web -conf missing", "cannot read the Corefile"),
        ("web --kubeconfig missing", "missing"),
    ],
)
def test_bad_use(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    ran = corepy("explain", *arguments.split())
    assert (ran.status, ran.out) == (2, "")
    assert words in ran.err


def test_another_cluster_domain(tmp_path):
    (tmp_path / "Corefile").write_text(". {\n kubernetes k8s.test\n}\n")
    report = explain("web", "-f", APP, "-conf", tmp_path / "Corefile")
    assert report["name"] == "web.default.svc.k8s.test."


def test_a_rewritten_name_is_explained_as_the_cluster_sees_it(tmp_path):
    rules = "rewrite name a.example.com web.default.svc.cluster.local\n"
    rules += "rewrite name b.example.com wbe.default.svc.cluster.local"
    flags = "-f", APP, *corefile(tmp_path, plugins=rules)
    assert explain("a.example.com", *flags)["resolves"]
    assert explain("b.example.com", *flags)["causes"][0]["object"] == "Service default/wbe"


def test_hosts_may_answer_or_stop_a_name(tmp_path):
    hosts = "hosts /dev/null {\n192.0.2.7 git.example.com\n%s\n}"
    flags = "-f", APP, *corefile(tmp_path, plugins=hosts % "fallthrough")
    assert explain("git.example.com", *flags)["steps"][-1]["plugin"] == "hosts"
    corefile(tmp_path, plugins=hosts % "")
    (cause,) = explain("web", *flags)["causes"]
    assert (cause["code"], cause["field"], cause["line"]) == ("stopped-by-corefile", "hosts", 5)


def test_a_template_that_denies_a_type(tmp_path):
    flags = corefile(tmp_path, plugins="template ANY SRV {\nrcode NXDOMAIN\n}")
    assert explain("web SRV", "-f", APP, *flags)["causes"][0]["field"] == "template"


def test_the_upstream_is_named_and_never_asked(tmp_path, upstream):
    outside, corporate = upstream(), upstream()
    (tmp_path / "Corefile").write_text(
        f"corp.test {{\n forward . {corporate}\n}}\n"
        f". {{\n kubernetes cluster.local\n loop\n forward . {outside} {{\n except lan\n }}\n}}\n"
    )
    flags = "-f", APP, "-conf", tmp_path / "Corefile"
    assert explain("git.corp.test.", *flags)["steps"][0]["upstream"] == str(corporate)
    assert explain("payments", *flags)["steps"][0]["upstream"] == str(outside)
    assert explain("nas.lan.", *flags)["codes"] == ["stopped-by-corefile"]
    assert not outside.asked() and not corporate.asked()


def test_what_is_not_run_is_reported(tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    plugins = f"python {tmp_path}/trap.py\netcd skydns.test\nfile /nowhere/db.zone corp.test"
    report = explain("web", "-f", APP, *corefile(tmp_path, plugins=plugins))
    assert report["resolves"] and not (tmp_path / "ran").exists()
    assert [note.split()[1] for note in report["unchecked"]] == ["python", "etcd", "file"]


def test_records_lists_pod_and_external_names(tmp_path):
    (tmp_path / "lb.yaml").write_text(
        "{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {externalIPs: [192.0.2.9]}}"
    )
    flags = corefile(tmp_path, "pods verified", plugins="k8s_external example.org")
    found = records("-f", APP, "-f", tmp_path, *flags)
    (address,) = values(found, "db-0.db.default")
    assert values(found, f"{address.replace('.', '-')}.default.pod.cluster.local.") == [address]
    assert values(found, "lb.default.example.org.") == ["192.0.2.9"]
