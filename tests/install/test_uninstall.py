import copy
import io
import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.install.distributions import config_map, container_of, k3s, kubeadm
from tests.install.site import EVERYTHING, HELLO, IMAGE, survives
from tests.lab.sandbox import location
from tests.support.server import COREPY

VERSION_1 = Path(__file__).with_name("installed-v1.yaml")


@pytest.mark.parametrize("distribution", [kubeadm, k3s])
@pytest.mark.parametrize("writes", range(7))
def test_both_commands_may_be_killed_after_any_write(bare, distribution, writes):
    objects = distribution()
    del objects["ClusterRoleBinding"]  # so that install takes all of its six steps
    bare.deploy(objects)
    assert survives(writes, lambda: bare.install(*EVERYTHING)) == (writes == 6)
    bare.uninstall()
    assert bare.snapshot() == bare.original

    survives(writes, lambda: bare.install(*EVERYTHING))
    bare.install(*EVERYTHING)
    assert bare.corefile.count("control") == 1
    assert survives(writes, bare.uninstall) == (writes == 6)
    bare.uninstall()
    assert bare.snapshot() == bare.original


def test_with_nothing_installed_there_is_nothing_to_undo(site):
    assert "nothing to undo" in site.uninstall()
    assert site.snapshot() == site.original


def test_it_asks_first(site, monkeypatch):
    site.install()
    monkeypatch.setattr("sys.stdin", None)
    code, text = site.run("uninstall")
    assert (code, site.container["image"]) == (1, IMAGE)
    assert "in the context test?" in text


def test_edits_made_since_the_install_stay(site):
    corefile, image = site.corefile, site.container["image"]
    site.install("--plugin", HELLO)
    site.corefile = site.corefile.replace("errors", "log")
    deployment = site.deployment
    deployment["spec"]["replicas"] = 5
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container.update(image="corepy:by-hand", env=[{"name": "A", "value": "b"}])
    site.api.patch(deployment)
    site.uninstall()
    assert site.corefile == corefile.replace("errors", "log")
    assert site.deployment["spec"]["replicas"] == 5
    assert (site.container["image"], site.container["env"]) == (image, container["env"])


@pytest.mark.parametrize(
    ("anchor", "line"),
    [
        ("    loop\n", "    hello 192.0.2.7\n"),
        ("    loop\n", '    faults { # }\n  "}" {\n a\n }\n    }\n'),
        ("       ttl 30\n", "       explain\n"),
    ],
)
def test_a_line_that_only_corepy_knows_goes_and_other_edits_stay(site, anchor, line):
    edited = site.corefile.replace("errors", "log")
    site.install(*EVERYTHING)
    site.corefile = site.corefile.replace("errors", "log").replace(anchor, anchor + line)
    assert f"so it goes: {line.split()[0]}" in site.uninstall()
    assert site.corefile == edited


def test_such_a_line_may_share_its_line_with_the_blocks_braces(site):
    corefile = site.corefile
    site.install(*EVERYTHING)
    site.corefile += "a.test { hello 192.0.2.7 }\n"
    site.uninstall()
    assert site.corefile == corefile + "a.test { }\n"


@pytest.mark.parametrize("new", ["ready {", 'ready "'])
def test_a_damaged_corefile_is_shown_and_gives_way_to_the_saved_one(site, new):
    site.install(*EVERYTHING)
    site.corefile = site.corefile.replace("ready", new)
    text = site.uninstall()
    assert new in text
    assert "the saved one takes its place" in text
    assert site.snapshot() == site.original


def test_it_does_not_act_on_what_it_read_before_someone_elses_install(site, monkeypatch):
    site.install()

    class Slow(io.StringIO):
        def readline(self):
            flags = ["--image", IMAGE, "--control", "--yes", "--no-wait"]
            subprocess.run(
                [*COREPY, "install", "--kubeconfig", site.kubeconfig, *flags], check=True
            )
            self.theirs = site.snapshot()
            return "y\n"

    monkeypatch.setattr("sys.stdin", answer := Slow())
    code, text = site.run("uninstall", "--no-wait")
    assert (code, site.snapshot()) == (1, answer.theirs)
    assert "edited meanwhile" in text
    site.uninstall()
    assert site.snapshot() == site.original


@pytest.mark.parametrize("keeps_annotations", [True, False])
@pytest.mark.parametrize("installs_again", [True, False])
def test_an_upgrade_of_coredns_is_not_undone(site, keeps_annotations, installs_again):
    site.install("--control")
    upgraded = site.deployment if keeps_annotations else copy.deepcopy(site.objects["Deployment"])
    container_of(upgraded)["image"] = newer = "registry.k8s.io/coredns/coredns:v1.99.0"
    site.api.call("PUT", location(upgraded), upgraded)
    if installs_again:
        site.install("--control", image="corepy:next")
    site.uninstall()
    assert (site.container["image"], site.deployment["spec"]["replicas"]) == (newer, 2)
    assert "corepy" not in json.dumps(list(site.snapshot().values()))


def test_an_import_that_coredns_cannot_run_is_named(bare):
    bare.deploy(k3s())
    bare.install(*EVERYTHING)
    bare.api.patch(bare.objects["custom"], {"data": {"a.override": "hello 192.0.2.7\n"}})
    bare.api.patch(bare.objects["ConfigMap"], {"data": {"NodeHosts": "10.0.0.9 new-node\n"}})
    assert "warning: /etc/coredns/custom/a.override:1: hello" in bare.uninstall()
    assert "new-node" in bare.api.get(bare.objects["ConfigMap"])["data"]["NodeHosts"]


def test_a_deleted_deployment_does_not_keep_the_rest_in_place(site):
    site.install(*EVERYTHING)
    site.api.delete(site.deployment)
    assert "run corepy uninstall first" in site.refusal()
    assert "is gone" in site.uninstall()
    assert site.snapshot() == {k: v for k, v in site.original.items() if k[0] != "deployments"}


def test_corepy_is_never_saved_as_the_original(site):
    site.install()
    site.api.delete(config_map("corepy-backup", {}))
    assert "corepy-backup is gone" in site.refusal()


def test_an_install_with_a_backup_of_version_1_is_undone(bare):
    """The fixture is what version 1 left in a cluster. It is never written again."""
    objects = {item["metadata"]["name"]: item for item in yaml.safe_load_all(VERSION_1.read_text())}
    objects["Deployment"], objects["ConfigMap"] = objects.pop("dns"), objects.pop("dns-conf")
    bare.deploy(objects)
    bare.uninstall()
    assert {name for _, _, name in bare.snapshot()} == {"dns", "dns-conf"}
    assert bare.corefile == ". { whoami }\n"
    assert bare.deployment["spec"]["replicas"] == 2
    assert "corepy" not in json.dumps(list(bare.snapshot().values()))
    expected = {"image": "coredns:1", "imagePullPolicy": "Always", "command": ["/bin/coredns"]}
    assert expected.items() <= bare.container.items()
    assert bare.container["securityContext"] == {"capabilities": {"drop": ["ALL"]}}


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ('{"version": 2, "settings": []}', "format version 2, and this corepy reads up to 1"),
        ('{"version": 1}', "missing required field"),
        ("", "no usable backup.json"),
    ],
)
def test_a_newer_or_damaged_backup_stops_both_commands(site, stored, cause):
    site.api.create(config_map("corepy-backup", {"backup.json": stored}))
    before = site.snapshot()
    assert cause in site.refusal()
    code, text = site.run("uninstall", "--yes")
    assert (code, site.snapshot()) == (1, before)
    assert cause in text
