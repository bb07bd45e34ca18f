"""`corepy lint -f .` at the root of a repository: what is judged together, and what is said."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from corepy.kube.manifests.render import check_manifests
from tests.support.diagnosis import (
    client,
    corepy,
    deployment,
    explain,
    item,
    network_policy,
    records,
    save,
    service,
    values,
)
from tests.support.needs import needs

CASES = Path(__file__).parent / "cases"
DB = service("db"), deployment("db")
TYPO = "error dbb.shop.svc.cluster.local"
# For each folder: the exit code, the findings, and words of what else is said.
RESULTS = {
    "installed-apart": (0, [], "api-db-mysql.shop.svc.cluster.local is not in the manifests"),
    "two-owners": (0, [], ""),
    "same-label-key": (0, [], "the pods that Service shop/gateway selects are not in the"),
    "no-namespace-given": (0, [], ""),
    "optional-part": (0, [], "store-coord is not in the manifests"),
    "host-is-a-namespace": (1, ["error redis", "error kafka"], ""),
    "svc-left-out": (1, ["error backend.dev.cluster.local"], ""),
    "short-beside-right": (0, ["warning auth"], ""),
    "gitops": (1, [TYPO], "ApplicationSet"),
    "stray-files": (1, [TYPO], "tsconfig.json"),
    "placeholder": (1, [TYPO], "a.yaml:8: spec.externalIPs holds a placeholder"),
    "old-api-version": (1, [TYPO], ""),
    "no-break-spaces": (2, [], "a.yaml:5: invalid YAML: a no-break space"),
    "chart-error": (2, [], "set db.host"),
    "misspelled-kind": (2, [], "no kind 'DnsFault'"),
}
NEEDS = {"gitops": [needs("kubectl")], "chart-error": [needs("helm")]}


def lint(*flags):
    ran = corepy("lint", *flags, "-o", "json")
    report = json.loads(ran.out)
    found = [f"{x['severity']} {x['name'] or x['code']}" for x in report["findings"]]
    return ran.status, found, report["unread"] + report["unchecked"] + report["other_files"]


def folder(path, *items, name="app.yaml"):
    path.mkdir(parents=True, exist_ok=True)
    return save(path, *items, name=name)


@pytest.mark.parametrize("case", [pytest.param(x, marks=NEEDS.get(x, ())) for x in RESULTS])
def test_the_reported_cases(case, monkeypatch):
    monkeypatch.chdir(CASES / case)
    status, found, said = lint("-f", ".")
    assert (status, found) == RESULTS[case][:2]
    words = RESULTS[case][2]
    assert sum(words in line for line in said) == 1 if words else said == []


def test_a_name_without_svc_is_malformed_in_any_namespace():
    assert lint("-f", CASES / "svc-left-out", "-n", "shop")[:2] == RESULTS["svc-left-out"][:2]


def test_the_server_says_which_objects_it_leaves_out(serve):
    path = CASES / "misspelled-kind"
    assert [Path(x.file).name for x in check_manifests([path], "default")] == [
        "dnsfault.yaml",
        "no-name.yaml",
    ]
    server = serve(f". {{\nkubernetes cluster.local {{\nmanifests {path}\n}}\n}}")
    server.wait_for_log("has no kind 'DnsFault'")
    server.wait_for_log("this DNSRecord has no metadata.name (the object is left out)")


@pytest.mark.parametrize(
    ("version", "kind", "dropped"),
    [
        ("v1", "Servcie", True),
        ("app/v1", "Deployment", True),
        ("v1", "Job", True),
        ("v1", "ServiceAccount", False),
        ("v1", "DeploymentConfig", False),
        ("serving.knative.dev/v1", "Service", False),
    ],
)
def test_an_object_of_a_kind_that_no_cluster_has_is_no_pass(tmp_path, version, kind, dropped):
    status, _, said = lint("-f", save(tmp_path, *DB, item(kind, "x", version)))
    assert (status, len(said)) == (dropped, dropped)


def test_folders_side_by_side_are_one_application(tmp_path):
    folder(tmp_path / "k8s/db", service("shop/db"), deployment("shop/db"))
    folder(tmp_path / "k8s/web", client("shop/web", {"DB_HOST": "dbb"}))
    assert lint("-f", tmp_path)[:2] == (1, ["error dbb"])


def test_without_a_namespace_another_folder_proves_nothing(tmp_path):
    folder(tmp_path / "a", *DB)
    folder(tmp_path / "b", client("web", {"URL": "http://db:81/"}))
    assert lint("-f", tmp_path)[:2] == (0, ["warning db"])


def test_folders_that_repeat_an_object_are_judged_apart(tmp_path):
    folder(tmp_path / "one", *DB, service("cache"), deployment("cache"))
    folder(tmp_path / "two", *DB, client("web", {"URL": "http://cache:81/"}))
    assert lint("-f", tmp_path) == (0, [], ["cache is not in the manifests"])


def test_an_object_without_a_namespace_may_go_to_that_of_the_others(tmp_path):
    allow = network_policy("allow", egress=[{}])
    path = save(tmp_path, deployment("shop/web"), network_policy("shop/deny"), allow)
    assert lint("-f", path)[1] == []
    assert lint("-f", path, "-n", "other")[1] == ["error dns-egress-blocked"]


@pytest.mark.parametrize("one_file", [False, True])
def test_a_mistake_in_an_object_that_is_repeated_later(tmp_path, one_file):
    wrong, right = (client("web", {"DB_HOST": host}) for host in ("dbb", "db"))
    folder(tmp_path, *DB, wrong, *[right] * one_file, name="a.yaml")
    folder(tmp_path, *[right] * (not one_file), name="b.yaml")
    assert lint("-f", tmp_path)[:2] == (1, ["error dbb"])


def test_a_service_need_fit_only_one_variant(tmp_path):
    other = deployment("db")
    other["spec"]["template"]["metadata"]["labels"]["app"] = "next"
    for name, each in (("a.yaml", DB[1]), ("b.yaml", other), ("service.yaml", DB[0])):
        folder(tmp_path, each, name=name)
    assert lint("-f", tmp_path)[:2] == (0, [])


def test_a_linked_folder_is_read_once(tmp_path):
    folder(tmp_path / "elsewhere", *DB, client("web", {"DB_HOST": "dbb"}))
    (tmp_path / "root").mkdir()
    (tmp_path / "root/app").symlink_to("../elsewhere")
    (tmp_path / "root/up").symlink_to("..")
    (tmp_path / "elsewhere/back").symlink_to("../root")
    assert lint("-f", tmp_path / "root")[:2] == lint("-f", tmp_path)[:2] == (1, ["error dbb"])


def test_no_guess_that_an_unread_file_may_explain(tmp_path):
    folder(tmp_path, *DB, client("web", {"DB_HOST": "shop-db"}))
    assert lint("-f", tmp_path)[1] == ["warning shop-db"]
    (tmp_path / "more.yaml").write_text("apiVersion: v1\nkind: Service\nmetadata: {{ .x }}\n")
    assert lint("-f", tmp_path)[:2] == (1, [])


def test_what_could_not_be_read_is_no_pass_and_no_proof(tmp_path):
    folder(tmp_path, *DB, client("web", {"DB_HOST": "dbb"}))
    (tmp_path / "more.yaml").write_text("apiVersion: v1\nkind: Service\nmetadata: {{ .x }}\n")
    status, found, (said,) = lint("-f", tmp_path)
    assert (status, found) == (1, ["warning dbb"]) and "more.yaml:3: unrendered" in said
    assert explain("dbb", "-f", tmp_path)["codes"] == ["not-checked", "no-such-service"]
    folder(tmp_path, *DB)
    assert lint("-f", tmp_path, "--exclude", "more.*") == (0, [], [])


@needs("kubectl")
def test_a_file_that_no_kustomization_lists_is_checked_too(tmp_path):
    shutil.copytree(CASES / "gitops/apps/shop", tmp_path, dirs_exist_ok=True)
    (tmp_path / "kustomization.yaml").write_text("resources: [listed.yaml]")
    folder(tmp_path, *DB, name="listed.yaml")
    assert lint("-f", tmp_path)[1] == ["warning dbb.shop.svc.cluster.local"]


def test_a_part_that_does_not_render_leaves_the_other_parts_in_doubt(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = save(tmp_path, *DB, client("web", {"DB_HOST": "dbb"}))
    assert lint("-f", CASES / "chart-error", "-f", path)[:2] == (1, ["warning dbb"])


def test_a_folder_with_nothing_to_check_says_so(tmp_path):
    folder(tmp_path, item("HelmRelease", "db", "helm.toolkit.fluxcd.io/v2"))
    status, _, said = lint("-f", tmp_path)
    assert status == 0 and said[-1] == "any name, for there is no Service or workload"


def test_what_helm_and_kubectl_print_around_manifests(tmp_path):
    first, second = (yaml.safe_dump(x) for x in (DB[0], client("db", {"DB_HOST": "dbb"})))
    (tmp_path / "out.yaml").write_text(
        "WARNING: Kubernetes configuration file is group-readable. Location: /a: b\n"
        'Release "shop" does not exist. Installing it now.\n'
        "NAME: shop\nLAST DEPLOYED: Tue Jan  5 10:00:00 2027\nSTATUS: pending-install\nHOOKS:\n"
        f"---\n# Source: shop/templates/a.yaml\n{first}MANIFEST:\n"
        f"---\n# Source: shop/templates/b.yaml\n{second}\n"
        "NOTES:\n1. Get the URL by running:\n  echo: {a}: *b\n---\nThanks\n"
    )
    (found,) = json.loads(corepy("lint", "-f", tmp_path / "out.yaml", "-o", "json").out)["findings"]
    assert "dbb" in (tmp_path / "out.yaml").read_text().split("\n")[found["line"] - 1]


def test_the_pods_of_older_kinds_are_published(tmp_path):
    old = [
        deployment(name) | {"kind": kind, "apiVersion": version}
        for name, kind, version in (
            ("a", "ReplicationController", "v1"),
            ("b", "ReplicaSet", "apps/v1"),
            ("c", "Deployment", "extensions/v1beta1"),
        )
    ]
    found = records("-f", save(tmp_path, *old, *(service(x, clusterIP="None") for x in "abc")))
    assert [len(values(found, f"{name}.default")) for name in "abc"] == [1, 1, 1]


def many(count):
    """Each workload's name misses its Service by a word, and it has a policy with expressions."""
    for at in range(count):
        name = f"shop/part{at:03}-orders"
        yield service(name, selector={"all": "x", "app": f"part{at:03}-orders"})
        app = client(name, {"URL": f"http://part{(at + 1) % count:03}-orders-api:80/"})
        app["spec"]["template"]["metadata"]["labels"] = {"all": "x", "app": f"part{at:03}-orders"}
        yield app
        wanted = {"key": "app", "operator": "In", "values": [f"part{at:03}-orders"]}
        yield network_policy(name, podSelector={"matchExpressions": [wanted]}, egress=[{}])


def test_the_work_grows_with_the_input(tmp_path):
    """It counts calls, which unlike time do not depend on the machine."""

    def calls(count):
        path, made = tmp_path / "many.json", [0]
        path.write_text(json.dumps(list(many(count))))
        sys.setprofile(lambda *_: made.__setitem__(0, made[0] + 1))
        try:
            assert len(lint("-f", path)[1]) == count
        finally:
            sys.setprofile(None)
        return made[0]

    calls(2)
    assert 4.05 * calls(60) > calls(240)


def test_the_manifests_of_vendored_go_modules_are_left_out_aloud(tmp_path):
    folder(tmp_path / "app", *DB)
    folder(tmp_path / "vendor", service("web", "wbe"), deployment("web"))
    assert lint("-f", tmp_path)[1] == ["error selector-matches-nothing"]
    (tmp_path / "vendor/modules.txt").write_text("# k8s.io/api v0.34.0\n")
    assert lint("-f", tmp_path) == (0, [], [f"{tmp_path}/vendor, which holds vendored Go modules"])
    assert lint("-f", tmp_path / "vendor")[0] == 1
