"""What the conventions of charts tell, and what a dependency that is not there may explain."""

import json

import pytest
import yaml

from tests.support.diagnosis import client, corepy, deployment, item, service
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


def test_only_the_default_values_are_judged(tmp_path):
    off = "{{ if .Values.a.enabled }}\n" + text(client("app", {"DB": f"tcp://{NAME}-db:1"}))
    chart(tmp_path, text(web(f"tcp://{NAME}-db:5432")), off + "{{ end }}", a={"enabled": False})
    report = lint(tmp_path)
    assert report["found"] == report["unchecked"] == report["unread"] == []


@pytest.mark.parametrize(
    ("host", "redis", "meant"),
    [
        (f"{NAME}-redis-master", {}, "release-name-redis-master"),
        ("{{ .Release.Name }}-redis", {"fullnameOverride": "cache"}, "cache"),
        ("{{ .Release.Name }}-redis-master", {}, None),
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
