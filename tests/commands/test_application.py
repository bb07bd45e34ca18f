"""What all the commands share: help, completion, output, the cluster's flags and failures."""

import json
import os
import pty
import re
import select
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from corepy_commands import app
from tests.support.diagnosis import CASES, ROOT, corepy, deployment, explain, item, service
from tests.support.needs import needs
from tests.support.server import COREPY

NAMES = [name for group in app.COMMANDS.values() for name in group]
NO_CLUSTER = {"check", "completion", "run"}
NO_REPORT = {"completion", "down", "run", "ui", "up"}
ARGUMENTS = {"explain": ["web"]}
ON_PATH = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def command(name):
    return app._corepy.get_command(click.Context(app._corepy), name)


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_a_summary_and_examples_that_parse(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert re.search(rf"^  {name} +[A-Z].*\.$", corepy("--help").out, re.MULTILINE)
    assert f"`corepy {name}`" in (ROOT / "docs/commands.md").read_text()
    examples = corepy(name, "--help").out.partition("\nExamples:\n")[2].partition("\n\n")[0]
    lines = re.findall(rf"corepy {name}\b([^|#>)&\n]*)", examples)
    assert lines
    for line in lines:
        parser = command(name).make_parser(click.Context(command(name)))
        parser.allow_interspersed_args = name != "run"
        parser.parse_args(shlex.split(line))  # It raises for an unknown flag.


@pytest.mark.parametrize("name", sorted({*NAMES} - NO_REPORT))
def test_each_command_that_reports_has_json(name):
    (output,) = (x for x in command(name).params if "-o" in x.opts)
    assert "json" in output.type.choices


def test_with_no_kubeconfig_all_fail_alike(tmp_path, monkeypatch):
    for variable in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "COREPY_CONTROL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    ran = {x: corepy(x, *ARGUMENTS.get(x, ())) for x in NAMES if x not in NO_CLUSTER}
    assert ran == dict.fromkeys(ran, ran["status"])
    assert (ran["status"].status, ran["status"].out) == (2, "")
    assert re.fullmatch(r"error: .*kubeconfig.*\n", ran["status"].err)


@pytest.mark.parametrize("name", sorted({*NAMES} - NO_CLUSTER))
def test_a_bad_kubeconfig_is_named_and_its_token_is_not(name, tmp_path):
    path = tmp_path / "config"
    path.write_text("users:\n- name: me\n  user:\n    token: hunter2hunter2: [\n")
    before = corepy("--kubeconfig", path, name, *ARGUMENTS.get(name, ()))
    assert before == corepy(name, *ARGUMENTS.get(name, ()), "--kubeconfig", path)
    assert before.status == 2 and f"{path}:4" in before.err and "hunter2" not in before.err


def test_the_context_gives_the_namespace_unless_n_does(cluster, namespace, tmp_path):
    config = yaml.safe_load(cluster.admin_kubeconfig.read_text())
    own = config["contexts"][0]["context"] | {"namespace": namespace}
    config["contexts"].append({"name": "team", "context": own})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    flags = "--kubeconfig", tmp_path / "config"
    assert explain("web", *flags)["namespace"] == "default"
    assert explain("web", *flags, "--context", "team")["namespace"] == namespace
    assert explain("web", *flags, "--context", "team", "-n", "other")["namespace"] == "other"


def test_coredns_outside_kube_system_is_found(private_cluster):
    api, flags = private_cluster.api, ("--kubeconfig", private_cluster.admin_kubeconfig)
    text = ".:53 {\nkubernetes cluster.local\nhosts {\n192.0.2.7 only.here\n}\n}\n"
    box = {"name": "coredns", "image": "coredns/coredns:1.14.7", "args": ["-conf", "/c/Corefile"]}
    box["volumeMounts"] = [{"name": "c", "mountPath": "/c"}]
    spec = {"containers": [box], "volumes": [{"name": "c", "configMap": {"name": "conf"}}]}
    server = deployment("dns/server", spec)
    server["metadata"]["labels"] = {"k8s-app": "kube-dns"}
    api.create(item("Namespace", "dns"))
    api.create(item("ConfigMap", "dns/conf", data={"Corefile": text}))
    api.create(service("dns/server", ports=[{"port": 53, "protocol": "UDP"}]))
    api.create(server)
    assert explain("only.here", *flags)["resolves"]
    (found,) = json.loads(corepy("status", *flags, "-o", "json").out)["servers"]
    assert (found["namespace"], found["name"]) == ("dns", "server")


def in_terminal(words, typed="", until=None):
    """What a program writes to a terminal of 60 columns. `typed` is sent at its first output."""
    ours, theirs = pty.openpty()
    env = ON_PATH | {"TERM": "xterm", "COLUMNS": "60"}
    env.pop("NO_COLOR", None)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(words, env=env, start_new_session=True, **streams) as process:
        os.close(theirs)
        seen = ""
        try:
            while not (until and re.search(until, seen)) and select.select([ours], [], [], 60)[0]:
                seen += os.read(ours, 4096).decode(errors="replace")
                os.write(ours, typed.encode())
                typed = ""
        except OSError:  # The program has ended.
            pass
        process.kill()
    os.close(ours)
    return seen


def test_a_terminal_gets_colour_and_folds_and_a_pipe_gets_plain_lines():
    words = [*COREPY, "lint", "-f", CASES / "renamed-service.yaml"]
    shown, piped = in_terminal(words), subprocess.run(words, capture_output=True, text=True).stdout
    assert "\x1b[" in shown and shown.count("\n") > piped.count("\n") == 2
    assert re.sub(r"\x1b\[[\d;]*m", "", shown).split() == piped.split()


@pytest.mark.parametrize(
    ("shell", "first"),
    [
        pytest.param("bash --norc -i", "", marks=needs("bash")),
        pytest.param(
            "zsh -f -i", "bindkey -e; autoload compinit; compinit -uD", marks=needs("zsh")
        ),
    ],
)
def test_completion_at_a_prompt(shell, first):
    typed = f"{first}\nsource <(corepy completion {shell.split()[0]})\n"
    typed += "corepy expl\t--kubec\tx -o js\t\x01printf '<%s>' \n"
    wanted = "<corepy><explain><--kubeconfig><x><-o><json>"
    assert wanted in in_terminal(shell.split(), typed, until=r"<corepy>.*<js(on)?>")


@needs("fish")
def test_completion_in_fish(tmp_path):
    script = (
        "corepy completion fish | source; complete -C 'corepy ex'; complete -C 'corepy lint --f'"
    )
    env = ON_PATH | {"HOME": str(tmp_path)}
    ran = subprocess.run(["fish", "-c", script], env=env, capture_output=True, text=True)
    offered = {line.partition("\t")[0] for line in ran.stdout.splitlines()}
    assert offered == {"explain", "--filename", "--fail-on"}
