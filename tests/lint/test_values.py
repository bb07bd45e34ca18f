"""A chart with other values than its defaults."""

import json

import pytest
import yaml

from corepy_commands.lint import values as search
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


def text(*items, only=None):
    written = yaml.safe_dump_all(items, width=999).replace(f"'{PORT}'", PORT)
    return f"{{{{ if {only} }}}}\n{written}{{{{ end }}}}" if only else written


def chart(folder, *templates, dependencies=(), **values):
    (folder / "templates").mkdir(parents=True)
    fields = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
    (folder / "Chart.yaml").write_text(json.dumps(fields | {"dependencies": [*dependencies]}))
    (folder / "values.yaml").write_text(json.dumps({"service": {"port": 5432}} | values))
    for at, each in enumerate((text(*db()), *templates)):
        (folder / f"templates/{at}.yaml").write_text(each)
    return folder


def lint(folder, *flags):
    ran = corepy("lint", "-f", folder, *flags, "-o", "json")
    report = json.loads(ran.out)
    assert all(x["severity"] == "warning" for x in report["findings"])
    found = [(x["code"], x["file"].partition("(rendered ")[2][:-1]) for x in report["findings"]]
    return report | {"found": found, "status": ran.status}


def switches(*names):
    return {name: {"enabled": False} for name in names}


def test_a_chart_that_is_right_with_any_values(tmp_path):
    url = f"tcp://{NAME}-db.{{{{ .Release.Namespace }}}}.svc:{PORT}"
    report = lint(chart(tmp_path, text(web(url)), fullnameOverride="", **switches("a")))
    assert (report["status"], report["found"], report["unchecked"]) == (0, [], [])


@pytest.mark.parametrize(
    ("url", "code", "flags"),
    [
        (f"tcp://{NAME}-db:5432", "wrong-port", "--set service.port=15432"),
        (f"tcp://{NAME}-db.default.svc:{PORT}", "unknown-reference", "--namespace elsewhere"),
        (
            f"tcp://{{{{ .Release.Name }}}}-shop-db:{PORT}",
            "unknown-reference",
            "--set fullnameOverride=renamed-shop",
        ),
    ],
)
def test_what_is_written_out_and_can_be_set(tmp_path, url, code, flags):
    report = lint(chart(tmp_path, text(web(url)), fullnameOverride="", **switches("a")))
    assert (report["status"], report["found"]) == (0, [(code, f"with {flags}")])


def test_what_the_values_write_out_is_the_users_to_change(tmp_path):
    url = "tcp://release-name-shop-db:5432"
    chart(tmp_path, text(web("{{ .Values.url }}")), fullnameOverride="", url=url)
    assert lint(tmp_path)["found"] == []


def test_only_the_switches_that_are_needed_are_named(tmp_path, monkeypatch):
    wrong = text(web(f"http://{NAME}-cache/"), only="and .Values.b.enabled .Values.d.enabled")
    monkeypatch.chdir(chart(tmp_path, wrong, **switches(*"abcde")))
    flags = "with --set b.enabled=true --set d.enabled=true"
    assert lint(".")["found"] == [("unknown-reference", flags)]
    monkeypatch.setattr(search, "_MOST_RENDERINGS", 2)
    ran = corepy("lint", "-f", ".")
    assert not ran.out and "the search took too long" in ran.err


def test_a_service_that_a_switch_adds_is_not_missing(tmp_path):
    cache = text(service(f"{NAME}-cache", "{{ .Release.Name }}"), only=".Values.cache.enabled")
    chart(tmp_path, text(web(f"http://{NAME}-cache/")), cache, **switches("cache"))
    assert lint(tmp_path)["found"] == []


def test_values_that_the_chart_refuses_are_not_blamed(tmp_path):
    refusal = '{{ if .Values.a.enabled }}{{ fail "a is gone" }}{{ end }}'
    wrong = text(web(f"http://{NAME}-cache/"), only=".Values.a.enabled")
    other = text(client("app", {"URL": f"http://{NAME}-queue/"}), only=".Values.b.enabled")
    report = lint(chart(tmp_path, refusal, wrong, other, **switches("a", "b")))
    assert report["found"] == [("unknown-reference", "with --set b.enabled=true")]


def test_the_values_that_the_chart_is_tested_with(tmp_path):
    chart(tmp_path, text(web(f"tcp://{NAME}-db:1234"), only=".Values.mode"))
    (tmp_path / "ci").mkdir()
    (path := tmp_path / "ci/full-values.yaml").write_text("mode: full")
    (tmp_path / "ci/odd-values.yaml").write_text("service: 1")
    report = lint(tmp_path)
    assert report["found"] == [("wrong-port", f"with --values {path}")]
    assert "odd-values.yaml, which helm refuses" in report["unchecked"][0]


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


@pytest.mark.parametrize(
    "obstacle",
    [
        '# {{ required "set the key" .Values.key }}',
        '{{ "set the key" | fail }}',
        '# {{ include "redis.fullname" . }}',
        "# {{ .Values.redis.auth.user }}",
        "{{ div 1 0 }}",
    ],
)
def test_a_chart_that_does_not_render_is_judged_in_part_and_does_not_pass(tmp_path, obstacle):
    wrong = text(web(f"tcp://{NAME}-db:1234"))
    templates = (obstacle, wrong) if "div" in obstacle else (f"{obstacle}\n{wrong}",)
    report = lint(chart(tmp_path, *templates))
    assert report["found"] == [("wrong-port", "in part with its defaults")]
    assert report["status"] == len(report["unread"]) == 1
    assert (tmp_path / "templates/1.yaml").read_text().startswith(obstacle)


def test_a_service_that_did_not_render_is_not_missing(tmp_path):
    broken = text(service(f"{NAME}-cache")) + "{{ div 1 0 }}"
    assert lint(chart(tmp_path, broken, text(web(f"http://{NAME}-cache/"))))["found"] == []


@pytest.mark.parametrize("operator", [False, True])
def test_a_selector_that_takes_the_pods_of_every_release(tmp_path, operator):
    role = [item("ClusterRole", "all", "rbac.authorization.k8s.io/v1")] * operator
    chart(tmp_path, text(service(f"{NAME}-web", "web"), deployment("web"), *role))
    assert lint(tmp_path)["found"] == [("selects-other-pods", "with its defaults")] * (not operator)


def test_a_monitor_that_needs_its_api(tmp_path):
    api, labels = "monitoring.coreos.com/v1", {"release": "{{ .Release.Name }}"}
    monitor = item("ServiceMonitor", "db", api, spec={"selector": {"matchLabels": labels}})
    chart(tmp_path, text(monitor, only=f'.Capabilities.APIVersions.Has "{api}"'))
    assert lint(tmp_path)["found"] == [("selector-matches-nothing", f"with --api-versions {api}")]


def test_values_that_hold_themselves(tmp_path):
    (chart(tmp_path) / "values.yaml").write_text("a: &a {b: *a}")
    report = lint(tmp_path)
    assert report["status"] == 2 and "with other values" in report["unchecked"][0]
