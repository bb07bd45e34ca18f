"""Kustomize folders and Helm charts."""

import json

import pytest
import yaml

from tests.support.diagnosis import (
    client,
    config_map,
    corepy,
    deployment,
    findings,
    item,
    records,
    save,
    service,
    values,
)
from tests.support.needs import needs


def kustomization(folder, *items, **fields):
    folder.mkdir()
    save(folder, *items)
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(fields))
    return folder


def overlay(folder, **fields):
    patch = item("Deployment", "web", "apps/v1", spec={"replicas": 2})
    return kustomization(
        folder, patch, resources=["../base"], patches=[{"path": "app.yaml"}], **fields
    )


@pytest.fixture
def project(tmp_path):
    items = service("web"), deployment("web"), client(env={"URL": "http://web"})
    kustomization(tmp_path / "base", *items, resources=["app.yaml"])
    overlay(tmp_path / "dev", namespace="shop")
    return tmp_path


@pytest.fixture
def chart(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    app = client(env={"URL": "http://wbe.{{ .Release.Namespace }}.svc"})
    save(tmp_path / "templates", service("web"), deployment("web"), app)
    return tmp_path


@needs("kubectl")
def test_an_overlay_is_rendered_and_its_base_is_not_read_again(project):
    assert findings("-f", project / "dev") == []
    found = records("-f", project)
    assert values(found, "web.shop") and not values(found, "web.default")
    assert records("-f", project / "dev/kustomization.yaml") == found


@needs("kubectl")
def test_a_finding_in_rendered_text_marks_the_kustomization(project, monkeypatch):
    monkeypatch.chdir(overlay(project / "test", namePrefix="app-").parent)
    ran = corepy("lint", "-f", "test", "-o", "github")
    assert ran.out.startswith("::warning file=test/kustomization.yaml,line=1,")
    assert "test (rendered):" in ran.out and "did you mean app-web?" in ran.out


@needs("kubectl")
def test_two_variants_of_one_base_are_not_mixed(project):
    overlay(project / "prod", namespace="shop")
    assert corepy("lint", "-f", project) == (0, "", "")
    ran = corepy("explain", "web", "-f", project)
    assert ran.status == 2 and "name only one of them" in ran.err


@needs("kubectl")
def test_a_failure_is_passed_on_unless_it_may_quote_a_secret(project):
    (project / "base/app.yaml").unlink()
    ran = corepy("lint", "-f", project / "dev")
    assert ran.status == 2 and "app.yaml" in ran.err
    patch = "kind: Secret\nstringData: {password: hunter2}"
    ran = corepy("lint", "-f", kustomization(project / "bad", patches=[{"patch": patch}]))
    assert ran.status == 2 and "failed" in ran.err and "hunter2" not in ran.err


@needs("helm")
def test_a_chart_is_rendered_for_the_namespace(chart):
    assert [x["name"] for x in findings("-f", chart, "-n", "shop")] == ["wbe.shop.svc"]


@needs("helm")
def test_a_finding_in_a_chart_marks_its_template(chart, monkeypatch):
    monkeypatch.chdir(chart)
    assert corepy("lint", "-f", ".", "-o", "github").out.startswith(
        "::error file=templates/app.yaml,"
    )


@needs("helm")
def test_a_chart_is_checked_without_the_dependencies_that_a_clone_lacks(chart):
    needed = "dependencies: [{name: redis, version: 1.0.0, repository: 'oci://charts.invalid'}]"
    (chart / "Chart.yaml").write_text(f"{{apiVersion: v2, name: shop, version: 1.0.0, {needed}}}")
    ran = corepy("lint", "-f", chart)
    assert "wbe.default.svc" in ran.out and ran.err.startswith("not checked: redis, which ")


@needs("helm")
def test_a_dependency_in_the_same_repository_is_rendered_too(chart, tmp_path_factory):
    outer = tmp_path_factory.mktemp("outer")
    needed = {"name": "shop", "version": "1.0.0", "repository": f"file://../{chart.name}"}
    fields = {"apiVersion": "v2", "name": "outer", "version": "1.0.0", "dependencies": [needed]}
    (outer / "Chart.yaml").write_text(yaml.safe_dump(fields))
    (outer / "templates").mkdir()
    ran = corepy("lint", "-f", outer)
    assert "wbe.default.svc" in ran.out and ran.err == ""


def test_without_the_program_a_kustomize_folder_is_refused(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ran = corepy("lint", "-f", project)
    assert ran.status == 2 and f"{project / 'dev'}: it is a Kustomize folder" in ran.err


def test_without_the_program_a_chart_is_refused(chart, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ran = corepy("explain", "web", "-f", chart)
    assert ran.status == 2 and "it is a Helm chart" in ran.err


def test_input_with_no_service_or_workload_does_not_pass(tmp_path):
    path = save(tmp_path, config_map("c", a="b"))
    ran = corepy("lint", "-f", path)
    assert ran.status == 2 and "no Service or workload" in ran.err
    report = json.loads(corepy("explain", "web", "-f", path, "-o", "json").out)
    assert report["unchecked"] == ["the manifests hold no Service or workload"]
