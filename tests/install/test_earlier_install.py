"""`down`, `up` and `status` where a released `corepy install` ran. The files in released/ are what
it really stored, and are never written again."""

import copy
import io
import json

import pytest

from tests.install.distributions import config_map, container_of, k3s, kubeadm
from tests.install.site import IMAGE, released, survives
from tests.lab.sandbox import location


@pytest.fixture
def swap_cluster(controlled_cluster):
    return controlled_cluster


@pytest.fixture
def installed(site):
    site.stock_corefile = site.corefile
    site.restore("install-kubeadm-b82fc49")
    return site


@pytest.mark.parametrize("distribution", [kubeadm, k3s])
def test_down_undoes_it_exactly_though_killed_after_each_write(bare, distribution):
    bare.deploy(distribution())
    bare.restore(f"install-{distribution.__name__}-b82fc49")
    kills = 0
    while not survives(1, bare.down):
        kills += 1
        assert kills < 20
    assert kills >= 6
    assert bare.snapshot() == bare.original
    assert "nothing to undo" in bare.down()


def test_no_pod_stops_before_coredns_is_ready(installed):
    assert not survives(2, installed.down)
    assert installed.deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert "coredns" in installed.container["image"]


def test_the_first_release_of_the_backup_is_undone(bare):
    objects = {item["metadata"]["name"]: item for item in released("install-d06fc41")}
    objects["Deployment"], objects["ConfigMap"] = objects.pop("dns"), objects.pop("dns-conf")
    bare.deploy(objects)
    bare.down()
    assert {name for _, _, name in bare.snapshot()} == {"dns", "dns-conf"}
    assert bare.corefile == ". { whoami }\n"
    assert bare.deployment["spec"]["replicas"] == 2
    assert "corepy" not in json.dumps(list(bare.snapshot().values()))
    expected = {"image": "coredns:1", "imagePullPolicy": "Always", "command": ["/bin/coredns"]}
    assert expected.items() <= bare.container.items()
    assert bare.container["securityContext"] == {"capabilities": {"drop": ["ALL"]}}


def test_up_takes_over_but_only_with_pods_that_work(installed):
    installed.wait_until_ready()
    text = installed.run("status").text
    assert "corepy: Deployment kube-system/coredns" in text
    assert "corepy down undoes that" in text
    before = installed.snapshot()
    assert installed.run("up", "--yes", "--image", "corepy:crashes").code == 1
    assert installed.snapshot() == before
    assert "this undoes corepy install" in installed.up()
    assert (installed.answering(), installed.corefile) == ([IMAGE] * 2, installed.stock_corefile)
    assert container_of(installed.corepy)["args"][1] == "/etc/coredns/Corefile"
    installed.down()
    assert installed.snapshot() == installed.original


@pytest.mark.parametrize("writes", [9, 10, 11])
def test_down_follows_a_takeover_that_was_killed(installed, writes):
    assert not survives(writes, installed.up)
    installed.down()
    assert installed.snapshot() == installed.original


def test_edits_stay_but_for_lines_that_only_corepy_knows(installed):
    site, text = installed, installed.corefile.replace("errors", "log")
    own = '    hello 192.0.2.7\n    faults { # }\n  "}" {\n a\n }\n    }\n'
    text = text.replace("    loop\n", f"    loop\n{own}").replace("ttl 30\n", "ttl 30\n explain\n")
    site.corefile = text + "a.test { hello 192.0.2.8 }\n"
    deployment = site.deployment
    container_of(deployment).update(image="corepy:by-hand", env=[{"name": "A", "value": "b"}])
    site.api.patch(deployment, {"spec": deployment["spec"]})
    text = site.down()
    for word in ("hello", "faults", "explain"):
        assert f"so it goes: {word}" in text
    assert site.corefile == site.stock_corefile.replace("errors", "log") + "a.test { }\n"
    assert site.container["image"] == container_of(site.objects["Deployment"])["image"]
    assert site.container["env"] == [{"name": "A", "value": "b"}]


@pytest.mark.parametrize("new", ["ready {", 'ready "'])
def test_a_damaged_corefile_is_shown_and_gives_way_to_the_saved_one(installed, new):
    installed.corefile = installed.corefile.replace("ready", new)
    text = installed.down()
    assert new in text
    assert "the saved one takes its place" in text
    assert installed.snapshot() == installed.original


def test_an_edit_made_while_it_asks_is_not_lost(installed, monkeypatch):
    edited = installed.corefile.replace("ready", "ready {")

    class Slow(io.StringIO):
        def readline(self):
            installed.corefile = edited
            return "y\n"

    monkeypatch.setattr("sys.stdin", Slow())
    code, text = installed.run("down")
    assert (code, installed.corefile, "edited meanwhile" in text) == (1, edited, True)


@pytest.mark.parametrize("keeps_annotations", [True, False])
def test_an_upgrade_of_coredns_is_not_undone(installed, keeps_annotations):
    site = installed
    upgraded = site.deployment if keeps_annotations else copy.deepcopy(site.objects["Deployment"])
    container_of(upgraded)["image"] = newer = "registry.k8s.io/coredns/coredns:v1.99.0"
    upgraded["metadata"].pop("resourceVersion", None)
    site.api.call("PUT", location(upgraded), upgraded)
    site.down()
    assert (site.container["image"], site.deployment["spec"]["replicas"]) == (newer, 2)
    assert "corepy" not in json.dumps(list(site.snapshot().values()))


def test_an_import_that_coredns_cannot_run_is_named(bare):
    bare.deploy(k3s())
    bare.restore("install-k3s-b82fc49")
    bare.api.patch(bare.objects["custom"], {"data": {"a.override": "hello 192.0.2.7\n"}})
    bare.api.patch(bare.objects["ConfigMap"], {"data": {"NodeHosts": "10.0.0.9 new-node\n"}})
    assert "warning: /etc/coredns/custom/a.override:1: hello" in bare.down()
    assert "new-node" in bare.api.get(bare.objects["ConfigMap"])["data"]["NodeHosts"]


def test_a_deleted_deployment_does_not_keep_the_rest_in_place(installed):
    installed.api.delete(installed.deployment)
    assert "is gone" in installed.down()
    rest = {key: item for key, item in installed.original.items() if key[0] != "deployments"}
    assert installed.snapshot() == rest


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
    code, text = site.run("down", "--yes")
    assert (code, site.snapshot(), cause in text) == (1, before, True)


@pytest.mark.parametrize(("gone", "instead"), [("install", "up"), ("uninstall", "down")])
def test_the_old_commands_say_what_to_run(bare, gone, instead):
    code, text = bare.run(gone, "--yes")
    assert (code, f"run corepy {instead}" in text) == (2, True)
