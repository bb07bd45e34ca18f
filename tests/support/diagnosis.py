"""Running explain, records and lint, and short ways to write the manifests that they read."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import yaml

from corepy.cli import main

ROOT = Path(__file__).parents[2]
CASES = ROOT / "docs/cases"


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def corepy(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Ran(status, out.getvalue(), err.getvalue())


def explain(question, *flags):
    """The JSON report, with `codes` added. Its exit status must agree with it."""
    ran = corepy("explain", *question.split(), *flags, "-o", "json")
    assert ran.status in (0, 1), ran.err
    report = json.loads(ran.out)
    assert report["resolves"] == (ran.status == 0) == (not report["causes"])
    assert all(x["code"] and x["message"] and x["object"] and x["fix"] for x in report["causes"])
    return report | {"codes": [cause["code"] for cause in report["causes"]]}


def records(*flags):
    """A set of (name without the zone, type, value)."""
    ran = corepy("records", *flags, "-o", "json")
    assert ran.status == 0, ran.err
    return {
        (x["name"].removesuffix(".svc.cluster.local."), x["type"], x["value"])
        for x in json.loads(ran.out)
    }


def values(found, name, type="A"):
    return sorted(value for *question, value in found if question == [name, type])


def save(folder, *items, name="app.yaml"):
    (folder / name).write_text(yaml.safe_dump_all(items, sort_keys=False))
    return folder / name


def corefile(folder, *options, plugins=""):
    """The flags for a Corefile with these options of kubernetes."""
    lines = "\n".join(options)
    block = f"kubernetes cluster.local in-addr.arpa ip6.arpa {{\n{lines}\n}}"
    (folder / "Corefile").write_text(f".:53 {{\n{block}\n{plugins}\nforward . 127.0.0.1:9\n}}\n")
    return "-conf", folder / "Corefile"


def item(kind, key, version="v1", labels=None, **fields):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def service(key, app=None, labels=None, **spec):
    """It selects app=APP, by default its own name, and has the port http."""
    selector = {"app": app or key.rpartition("/")[2]}
    spec = {"selector": selector, "ports": [{"name": "http", "port": 80}], **spec}
    return item("Service", key, labels=labels, spec={k: v for k, v in spec.items() if v})


def headless(key, app=None, **spec):
    return service(key, app, clusterIP="None", **spec)


def alias(key, target):
    return item("Service", key, spec={"type": "ExternalName", "externalName": target})


def pod_spec(ports=(), **fields):
    return {"containers": [{"name": "main", "image": "app", "ports": list(ports)}], **fields}


def workload(kind, key, template=None, version="apps/v1", **spec):
    labels = {"app": key.rpartition("/")[2]}
    template = {"metadata": {"labels": labels}, "spec": template or pod_spec()}
    spec = {"selector": {"matchLabels": labels}, "template": template, **spec}
    return item(kind, key, version, spec=spec)


def deployment(key, template=None, **spec):
    return workload("Deployment", key, template, **spec)


def stateful_set(key, template=None, **spec):
    spec.setdefault("serviceName", key.rpartition("/")[2])
    return workload("StatefulSet", key, template, **spec)


def running(ips, ready=True, phase="Running"):
    """A pod's status. IPS is one address, or two with a space between."""
    addresses = [{"ip": ip} for ip in ips.split()]
    conditions = [{"type": "Ready", "status": str(ready)}]
    status = {"phase": phase, "conditions": conditions}
    return status | ({"podIP": addresses[0]["ip"], "podIPs": addresses} if addresses else {})


def pod(key, app, ips, ready=True, phase="Running", **spec):
    status = running(ips, ready, phase)
    return item("Pod", key, labels={"app": app}, spec=pod_spec(**spec), status=status)


def findings(*flags):
    ran = corepy("lint", *flags, "-o", "json")
    assert ran.status in (0, 1), ran.err
    return json.loads(ran.out)["findings"]


def client(key="app", env=None, container=None, **spec):
    """A Deployment with these variables, and these fields of its container and its pods."""
    variables = [{"name": name, "value": value} for name, value in (env or {}).items()]
    template = pod_spec(**spec)
    template["containers"][0] |= {"env": variables, **(container or {})}
    return deployment(key, template)


def config_map(key, **data):
    return item("ConfigMap", key, data=data)


def network_policy(key="deny", **spec):
    spec = {"podSelector": {}, "policyTypes": ["Egress"], **spec}
    return item("NetworkPolicy", key, "networking.k8s.io/v1", spec=spec)
