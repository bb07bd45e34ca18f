"""Real programs under `corepy run`, as an unprivileged user."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import needs
from tests.support.pages import fenced

CLIENTS = Path(__file__).with_name("clients")
EXAMPLES = Path(__file__).parents[2] / "examples/app"
URL = "http://app.test:8080/"
REQUESTS = f"import requests; print(requests.get('{URL}').text)"
NODE = f"require('http').get('{URL}', reply => reply.pipe(process.stdout))"


def command_of(client, folder):
    program = folder / client
    if client == "musl":
        subprocess.run(["musl-gcc", "-static", "-o", program, CLIENTS / "get.c"], check=True)
    elif client == "go":
        env = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
        subprocess.run(["go", "build", "-o", program, CLIENTS / "get.go"], check=True, env=env)
    return {
        "curl": ["curl", "-sS", URL],
        "requests": ["python", "-c", REQUESTS],
        "node": ["node", "-e", NODE],
    }.get(client, [program, "app.test", "8080"])


@pytest.mark.parametrize(
    "client",
    [
        "curl",
        "requests",
        pytest.param("musl", marks=needs("musl-gcc")),
        pytest.param("go", marks=needs("go")),
        pytest.param("node", marks=needs("node")),
    ],
)
def test_an_outage_a_failover_and_a_delay(machine, client):
    seen = machine.run("--", "python", CLIENTS / "drill.py", *command_of(client, machine.home))
    expected = {"before": "127.0.0.2", "outage": "failed", "failover": "127.0.0.3", "delayed": True}
    assert json.loads(seen) == expected


def test_one_fault_makes_a_run_hermetic(machine):
    script = """for name in example.com mail.example.com mock.test web; do
        getent ahostsv4 $name >/dev/null; echo $?; done; getent hosts wbe; corepy report -o json"""
    flags = ["--fault", "outside except mail.* rcode NXDOMAIN", "--override", "mock.test A 1.2.3.4"]
    output = machine.run("-f", EXAMPLES, *flags, "--", "sh", "-c", script).split("\n", 4)
    assert output[:4] == ["2", "0", "0", "0"]
    [report] = json.loads(output[4])["workloads"]
    assert [x["name"] for x in report["outside"]] == ["example.com", "mail.example.com"]
    causes = {x["name"]: [cause["code"] for cause in x["causes"]] for x in report["failed"]}
    assert causes == {"example.com": ["fault"], "wbe": ["no-such-service", "fault"]}


@pytest.mark.parametrize("source", [EXAMPLES, "-"])
def test_manifests_give_a_pods_search_path(machine, source):
    script = "cat /etc/resolv.conf; getent hosts db-0.db"
    piped = (EXAMPLES / "db.yaml").read_text()
    output = machine.run("-f", source, "-n", "shop", "--offline", "sh", "-c", script, input=piped)
    _, search, options, host = output.splitlines()
    assert search == "search shop.svc.cluster.local svc.cluster.local cluster.local"
    assert options == "options ndots:5"
    assert host.split()[1] == "db-0.db.shop.svc.cluster.local"


@needs("kubectl")
def test_a_kustomize_folder_is_rendered(machine):
    (folder := machine.home / "overlay").mkdir()
    shutil.copy(EXAMPLES / "web.yaml", folder)
    (folder / "kustomization.yaml").write_text("resources: [web.yaml]\nnamePrefix: new-\n")
    shutil.copy(shutil.which("kubectl"), kubectl := machine.home / "kubectl")
    run = ["env", f"PATH={machine.path}:{kubectl.parent}", "corepy", "run", "--offline"]
    done = machine.call(*run, "-f", folder, "getent", "hosts", "web", "new-web")
    assert done.stdout.split()[1:] == ["new-web.default.svc.cluster.local"]


def test_objects_in_the_manifests_act_on_the_commands_namespace(machine):
    record = """apiVersion: corepy.test/v1\nkind: DNSRecord\nmetadata: {name: a, namespace: %s}
spec: {records: ["pay.test. A %s"]}\n---\n"""
    manifests = record % ("shop", "192.0.2.7") + record % ("other", "192.0.2.8")
    run = "corepy run -f - -n shop getent hosts pay.test"
    done = machine.call(*run.split(), input=manifests)
    assert done.stdout.split() == ["192.0.2.7", "pay.test"]
    assert "DNSRecord other/a does not act on the command; for that, add -n other" in done.stderr


def test_a_clusters_corefile_runs_and_leaves_the_commands_ports_alone(machine):
    corefile = """.:53 {
        health :8080
        kubernetes k8s.test {
            endpoint http://127.0.0.1:9
        }
        rewrite name alias.test example.com
        forward . /etc/resolv.conf
    }"""
    (machine.home / "Corefile").write_text(corefile)
    script = "getent hosts web; curl -s alias.test localhost:8080"
    output = machine.run("-conf", "Corefile", "-f", EXAMPLES, "--", "sh", "-c", script)
    assert output.split()[1:] == ["web.default.svc.k8s.test", "192.0.2.1127.0.0.1"]


def test_the_report_follows_the_command(machine):
    script = "for name in wbe example.com web; do getent ahosts $name; done >/dev/null; exit 3"
    done = machine.call("corepy", "run", "-f", EXAMPLES, "--report", "--", "sh", "-c", script)
    assert (done.returncode, done.stdout) == (3, "")
    assert "3 look-ups in 18 queries" in done.stderr
    assert "Outside hosts\n    example.com  1 look-up\n  Failed\n    wbe A: NXDOMAIN" in done.stderr
    assert "no-such-service" in done.stderr
    assert "12 of 18 queries wasted (67%)" in done.stderr


def test_the_commands_steer_the_run_around_them(machine):
    script = """corepy override 'app.test A 127.0.0.4' >/dev/null; curl -s app.test.:8080; echo
        getent ahosts wbe; corepy report -o json"""
    reached, report = machine.run("-f", EXAMPLES, "--", "sh", "-c", script).split("\n", 1)
    assert reached == "127.0.0.4"
    [failure] = json.loads(report)["workloads"][0]["failed"]
    assert (failure["name"], failure["causes"][0]["code"]) == ("wbe", "no-such-service")


def test_pytest_steers_its_own_resolver(machine):
    tests = """
import subprocess

def address(name):
    return subprocess.run(["getent", "hosts", name], capture_output=True).stdout.split()[:1]

def test_first(dns):
    dns.add_record("a.test A 192.0.2.5")
    assert address("a.test") == [b"192.0.2.5"]
    assert dns.ask("a.test").values == ["192.0.2.5"]

def test_second(dns):
    assert dns.queries() == []
    assert address("a.test") == []
    assert address("given.test") == [b"192.0.2.6"]
"""
    (machine.home / "test_inside.py").write_text(tests + fenced("testing.md", "python")[0])
    pytest_run = ["pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:asyncio", "test_inside.py"]
    assert "3 passed in" in machine.run("--override", "given.test A 192.0.2.6", "--", *pytest_run)
