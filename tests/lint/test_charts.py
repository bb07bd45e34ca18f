"""What the conventions of charts tell, and what a dependency that is not there may explain."""

import json

import pytest
import yaml

from tests.support.diagnosis import client, corepy, deployment, findings, item, save, service
from tests.support.needs import needs

pytestmark = needs("helm")
NAME = "{{ .Values.fullnameOverride | default (print .Release.Name `-shop`) }}"
PORT = "{{ .Values.service.port }}"
REDIS = [{"name": "redis", "version": "1.0.0", "repository": "oci://charts.invalid"}]


def db(**spec):
    own = service(f"{NAME}-db", "{{ .Release.Name }}", ports=[{"port": PORT}], **spec)
    return own, deployment("{{ .Release.Name }}")


def web(url):
    return client("web", {"URL": url})


def text(*items):
    return yaml.safe_dump_all(items, width=999).replace(f"'{PORT}'", PORT)


def chart(folder, *templates, dependencies=(), **values):
    (folder / "templates").mkdir(parents=True)
    fields = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
    (folder / "Chart.yaml").write_text(json.dumps(fields | {"dependencies": [*dependencies]}))
    (folder / "values.yaml").write_text(json.dumps({"service": {"port": 5432}} | values))
    for at, each in enumerate((text(*db()), *templates)):
        (folder / f"templates/{at}.yaml").write_text(each)
    return folder


def lint(folder):
    report = json.loads(corepy("lint", "-f", folder, "-o", "json").out)
    assert all(x["severity"] == "warning" for x in report["findings"])
    return report | {"found": [x["code"] for x in report["findings"]]}


def switched(folder):
    wrong = text(client("app", {"DB": f"tcp://{NAME}-bd"}))
    always = text(web(f"tcp://{NAME}-db"), client("job", {"DB": "tcp://release-name-db:5432"}))
    return chart(folder, always, "{{ if .Values.on }}\n" + wrong + "{{ end }}")


@pytest.mark.parametrize("name", ["values-prod.yaml", "prod.values.yml", "ci/on-values.yaml"])
def test_a_chart_is_judged_with_each_of_its_values_files(tmp_path, name):
    (switched(tmp_path) / "ci").mkdir()
    before = findings("-f", tmp_path)
    (tmp_path / name).write_text("'on': true")
    (tmp_path / "values-same.yaml").write_text("fullnameOverride: release-name-shop\nother: 1")
    found, *again = findings("-f", tmp_path)
    assert again == before != [] and found["file"].endswith(f"(rendered with {name})")
    assert findings("-f", tmp_path, "--exclude", name.partition("/")[0]) == before


def test_values_files_that_are_not_used_are_named(tmp_path, monkeypatch):
    (switched(tmp_path / "shop") / "values-on.yaml").write_text("'on': true")
    ran = corepy("lint", "-f", tmp_path / "shop", "-f", save(tmp_path, service("other")))
    assert ran.status == 0 and "values-on.yaml" in ran.err
    monkeypatch.setattr("corepy_commands.sources.folders._MOST_VALUES_FILES", 0)
    ran = corepy("lint", "-f", tmp_path / "shop")
    assert ran.status == 0 and "values-on.yaml" in ran.err


@pytest.mark.parametrize("absent", [[], REDIS])
def test_a_chart_that_wants_a_value_says_so_and_the_fix_works(tmp_path, absent):
    chart(tmp_path, '# {{ required "set a domain" .Values.domain }}', dependencies=absent)
    (error,) = lint(tmp_path)["unread"]
    assert "set a domain" in error and error.endswith(f"in {tmp_path}/ci/lint-values.yaml")
    assert error.count("/tmp") == error.count(str(tmp_path))
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/lint-values.yaml").write_text("domain: shop.test")
    ran = corepy("lint", "-f", tmp_path)
    assert ran.status == 0 and "set a domain" in " ".join(ran.err.split())


def test_a_library_is_taken_from_the_folder_beside_the_chart(tmp_path):
    needed = [REDIS[0] | {"name": "common"}]
    chart(tmp_path / "shop", '# {{ include "common.name" . }}', dependencies=needed)
    (error,) = lint(tmp_path)["unread"]
    assert "it may need common: run `helm dependency build" in error
    (tmp_path / "common/templates").mkdir(parents=True)
    (tmp_path / "common/templates/_names.tpl").write_text('{{ define "common.name" }}{{ end }}')
    fields = {"apiVersion": "v2", "name": "common", "version": "2.0.0", "type": "library"}
    (tmp_path / "common/Chart.yaml").write_text(json.dumps(fields | {"type": "application"}))
    assert lint(tmp_path)["unread"] == [error]
    (tmp_path / "common/Chart.yaml").write_text(json.dumps(fields))
    assert corepy("lint", "-f", tmp_path) == (0, "", "")


def test_a_chart_for_an_older_kubernetes_is_judged(tmp_path):
    marker = chart(tmp_path) / "Chart.yaml"
    fields = json.loads(marker.read_text())
    marker.write_text(json.dumps(fields | {"kubeVersion": "<1.10"}))
    assert corepy("lint", "-f", tmp_path) == (0, "", "")


@pytest.mark.parametrize(
    ("host", "redis", "meant"),
    [
        (f"{NAME}-redis-master", {}, "release-name-redis-master"),
        ("{{ .Release.Name }}-redis", {"fullnameOverride": "cache"}, "cache"),
        ("{{ .Release.Name }}-redis-master", {}, None),
        ("shop-redis-master", {}, None),
        ("shop-redis-master", {"clusterName": "shop-redis"}, None),
        (f"{NAME}-redis-master", {"clusterName": "release-name-shop-redis"}, None),
        (f"{NAME}-master", {"nameOverride": "shop"}, None),
    ],
)
def test_the_names_of_a_dependency_that_is_not_there(tmp_path, host, redis, meant):
    values = {"redis": redis, "fullnameOverride": ""}
    chart(tmp_path, text(web(f"redis://{host}:6379")), dependencies=REDIS, **values)
    fixes = [x["fix"].partition("?")[0] for x in lint(tmp_path)["findings"]]
    assert fixes == [f"did you mean {meant}"] * bool(meant)


@pytest.mark.parametrize("absent", [[], REDIS])
@pytest.mark.parametrize(
    ("code", "items"),
    [
        (
            "unknown-reference",
            [
                web("redis://release-name-redis:80"),
                service("release-name-redis-ui", "release-name"),
            ],
        ),
        (
            "selector-matches-nothing",
            [service("cache", selector={"app": "web", "is": "cache"}), deployment("web")],
        ),
    ],
)
def test_no_guess_that_a_dependency_may_explain(tmp_path, absent, code, items):
    role = item("ClusterRole", "all", "rbac.authorization.k8s.io/v1")
    report = lint(chart(tmp_path, text(*items, role), dependencies=absent))
    assert report["found"] == [code] * (not absent)
    assert len(report["unchecked"]) == 2 * len(absent)


@pytest.mark.parametrize("operator", [False, True])
def test_a_selector_that_takes_the_pods_of_every_release(tmp_path, operator):
    role = [item("ClusterRole", "all", "rbac.authorization.k8s.io/v1")] * operator
    chart(tmp_path, text(service(f"{NAME}-web", "web"), deployment("web"), *role))
    assert lint(tmp_path)["found"] == ["selects-other-pods"] * (not operator)


def test_a_value_that_the_schema_refuses_is_not_printed(tmp_path):
    schema = {"properties": {"key": {"type": "string", "pattern": "^x"}}}
    (chart(tmp_path) / "values.schema.json").write_text(json.dumps(schema))
    (tmp_path / "values-prod.yaml").write_text("key: hunter2")
    (note,) = lint(tmp_path)["unchecked"]
    assert "values-prod.yaml" in note and "schema" in note and "hunter2" not in note


def test_a_release_may_go_to_the_namespace_that_some_objects_name(tmp_path):
    pods = text(deployment("here/api")).replace("here", "{{ .Release.Namespace }}")
    chart(tmp_path, text(service("shop/api")), pods)
    assert lint(tmp_path)["found"] == []
    assert [x["severity"] for x in findings("-f", tmp_path, "-n", "other")] == ["error"]


def test_a_selector_that_fits_only_one_name_of_a_release(tmp_path):
    own = deployment("web")
    own["spec"]["selector"]["matchLabels"] = {"app": "{{ .Release.Name }}"}
    assert lint(chart(tmp_path, text(own)))["found"] == ["selector-matches-nothing"]
