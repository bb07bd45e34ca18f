"""Reading manifests as people have them, and what is derived from them."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from corepy import ConfigError
from corepy.kube.manifests.decode import Losses
from corepy.kube.manifests.derive import derive
from corepy.kube.manifests.files import read_objects
from corepy.steps import run_at_once
from tests.support.diagnosis import (
    ROOT,
    corepy,
    deployment,
    headless,
    item,
    pod,
    pod_spec,
    records,
    save,
    service,
    stateful_set,
    values,
)

DB = ROOT / "examples/app/db.yaml"
TEXT = DB.read_text()
ITEMS = list(yaml.safe_load_all(TEXT))
LIST = {"apiVersion": "v1", "kind": "List", "items": ITEMS}
CLUTTER = """\
Pulled: registry.example/charts/db:1.0.0
---
# Source: db/templates/nothing.yaml
---
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: knative, creationTimestamp: null}
spec: {ports: 3}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rules, annotations: {since: 2024-01-01}}
data:
  alert: "{{ $labels.pod }} is down"
  script: |
    {{ range . }}${HOME}
...
---
"""
ANCHORS = """\
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata: &meta {name: db, labels: null}
  spec: {clusterIP: None, selector: &labels {app: db}, ports: [{name: redis, port: 6379}]}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {<<: *meta}
  spec:
    serviceName: db
    replicas: 3
    selector: {matchLabels: *labels}
    template: {metadata: {labels: *labels}}
"""
FORMS = {
    "crlf.yaml": TEXT.replace("\n", "\r\n").encode(),
    "bom.yaml": TEXT.encode("utf-8-sig"),
    "utf16.yaml": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "no-newline.yml": TEXT.rstrip().encode(),
    "helm.yaml": f"{CLUTTER}{TEXT}---\n".encode(),
    "anchors.yaml": ANCHORS.encode(),
    "dump.yaml": yaml.safe_dump(LIST).encode(),
    "dump.json": json.dumps(LIST, indent="\t").encode("utf-16"),
    "jq.json": "\n".join(map(json.dumps, ITEMS)).encode(),
    "twice.yaml": f"{TEXT.replace('replicas: 3', 'replicas: 9')}---\n{TEXT}".encode(),
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_the_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert records("-f", tmp_path) == records("-f", DB)


def test_a_folder_is_read_at_any_depth_without_hidden_or_other_files(tmp_path):
    for name, text in {"a/b/db.YAML": TEXT, ".git/x.yaml": "[", "NOTES.txt": "["}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: db\n")
    (tmp_path / "values.yaml").write_text("kind: Deployment\nreplicas: 2\n")
    assert records("-f", tmp_path) == records("-f", DB)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("  clusterIP", "\tclusterIP", 7, "a tab in the indentation"),
        ("  selector:\n    app", "  selector:\n    app: a: b\n    app", 9, "invalid YAML"),
        ("name: db\nspec:\n  cl", "name: {{ .Release.Name }}\nspec:\n  cl", 5, "unrendered"),
        ("name: db\nspec:\n  cl", 'name: "{{ .Release.Name }}"\nspec:\n  cl', 5, "unrendered"),
        ("apiVersion: v1\n", "{{- if .Values.db }}\napiVersion: v1\n", 2, "unrendered"),
        ("    app: db\n  ports", '    {{- include "x" . }}\n  ports', 9, "unrendered"),
        ("name: db\nspec:\n  cl", "name: ${NAME}\nspec:\n  cl", 5, "envsubst"),
        ("replicas: 3", "replicas: three", 20, "spec.replicas: expected a whole number"),
        ("replicas: 3", "replicas: 999999999", 20, "more than 150,000 pods"),
        ("    app: db\n  ports", "    app: 1\n  ports", 9, "put it in quotes"),
        ("clusterIP: None", "clusterIP: none", 7, "not an IP address or None"),
        ("port: 6379", "port: 70000", 12, "spec.ports[0].port"),
        ("serviceName: db", "serviceName: Db_1", 19, "not a DNS label"),
        ("---\n", "", 15, "is a '---' missing"),
        ("kind: Service", "kind: service", 3, "kind: Service"),
        ("apiVersion: apps/v1", "apiVersion: v1", 15, "write apiVersion: apps/v1"),
        ("kind: Service\n", "", 2, "no 'kind'"),
        ("clusterIP: None", "clusterIP: *ip", 7, "no finished anchor"),
        (TEXT, BOMB, 18, "alias bomb"),
        (TEXT, "a: " + "[" * 300, 1, "nested deeper"),
        (TEXT, "Error: chart not found\nsee the log", 2, "invalid YAML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, line, words):
    assert old in TEXT
    (path := tmp_path / "db.yaml").write_text(TEXT.replace(old, new, 1))
    ran = corepy("lint", "-f", path)
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.startswith(f"error: {path}:{line}: ") and words in ran.err


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (path := tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(65 << 20)
    assert corepy("lint", "-f", path).err.startswith(
        f"error: {path}: the file is larger than 64 MiB"
    )


@given(st.integers(0, len(ANCHORS)), st.integers(0, 12), st.text("-:[]{}&*<!|\"' \n0a", max_size=6))
def test_damage_gives_a_line_and_never_a_traceback(at, cut, insert):
    text = ANCHORS[:at] + insert + ANCHORS[at + cut :]
    try:
        inventory = run_at_once(derive(run_at_once(read_objects(text, "x.yaml", Losses()))))
    except ConfigError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    else:
        assert inventory.namespaces


def test_made_up_addresses_are_distinct_and_outlast_other_edits(tmp_path):
    before = records("-f", save(tmp_path, headless("db"), stateful_set("db", replicas=300)))
    more = service("a"), deployment("a"), stateful_set("db", replicas=301), headless("db")
    after = records("-f", save(tmp_path, *more))
    assert len(values(before, "db.default")) == 300
    assert {x for x in before if x[1] == "A"} <= after


def test_a_written_address_is_never_given_to_another(tmp_path):
    (address,) = values(records("-f", save(tmp_path, service("a"))), "a.default")
    found = records("-f", save(tmp_path, service("a"), service("b", clusterIP=address)))
    assert values(found, "b.default") == [address] != values(found, "a.default")


def test_pods_in_the_input_take_the_place_of_made_up_ones(tmp_path):
    items = headless("a"), deployment("a", replicas=5), pod("a-1-x", "a", "10.1.0.1")
    assert values(records("-f", save(tmp_path, *items)), "a.default") == ["10.1.0.1"]


def test_a_pod_with_no_status_runs(tmp_path):
    plain = item("Pod", "x", labels={"app": "a"}, spec=pod_spec(hostname="h", subdomain="a"))
    assert values(records("-f", save(tmp_path, headless("a"), plain)), "h.a.default")


def test_slices_in_the_input_take_the_place_of_derived_ones(tmp_path):
    labels, endpoints = {"kubernetes.io/service-name": "a"}, [{"addresses": ["10.1.0.9"]}]
    part = item("EndpointSlice", "a-x", "discovery.k8s.io/v1", labels, endpoints=endpoints)
    found = records("-f", save(tmp_path, headless("a"), deployment("a"), part))
    assert values(found, "a.default") == ["10.1.0.9"]
