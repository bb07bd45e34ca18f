"""What `up` checks before it changes anything."""

import copy
from pathlib import Path

import pytest

from tests.install.distributions import config_map, container_of, helm, k3s, kubeadm, pod_of
from tests.install.site import HELLO
from tests.lab.sandbox import RBAC
from tests.support.server import eventually

BLOCKLIST = Path(__file__).parents[2] / "examples/plugins/blocklist.py"


def with_line(corefile, line):
    return corefile.replace("    loop\n", f"    loop\n    {line}\n", 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nomad", "coredns/Corefile:21: 'nomad' is a CoreDNS plugin"),
        ("control {\n token_file /etc/coredns/token\n}", "the pod has no file /etc/coredns/token"),
        ("import /etc/coredns/more", "the pod has no file /etc/coredns/more"),
        ("python other.py", "give it with --plugin"),
    ],
)
def test_a_corefile_that_corepy_cannot_run_changes_nothing(site, line, cause):
    site.corefile = with_line(site.corefile, line)
    assert cause in site.refusal()


def test_a_shipped_data_file_is_named_by_its_place_in_the_pod(site, tmp_path):
    (tmp_path / "blocked.txt").write_text("ads.test\n")
    flags = "--plugin", BLOCKLIST, "--plugin", tmp_path / "blocked.txt"
    stock = site.corefile
    site.corefile = with_line(stock, "blocklist blocked.txt")
    assert "write /etc/corepy/plugins/blocked.txt" in site.refusal(*flags)
    site.corefile = with_line(stock, "blocklist /etc/corepy/plugins/blocked.txt")
    assert "warning" not in site.dry_run(*flags)


def test_a_glob_for_the_shipped_files_is_commented_out(site, tmp_path):
    (tmp_path / "Corefile").write_text(with_line(site.corefile, "python plugins/*.py"))
    flags = "--plugin", HELLO, "--corefile", tmp_path / "Corefile"
    assert "# python plugins/*.py" in site.dry_run(*flags)


def test_a_file_outside_the_mounts_may_be_in_the_image(site, tmp_path):
    here = tmp_path / "more"
    here.write_text("nomad\n")
    site.corefile = with_line(site.corefile, f"import {here}")
    assert f"{here} does not exist here" in site.dry_run()


def test_a_key_that_the_volume_does_not_project_is_not_in_the_pod(site):
    site.api.patch(site.objects["ConfigMap"], {"data": {"more": "log\n"}})
    site.corefile = with_line(site.corefile, "import /etc/coredns/more")
    assert "the volume's items" in site.refusal()


def test_what_k3s_imports_is_checked(bare):
    objects = k3s()
    objects["custom"]["data"]["corp.server"] = "corp.test {\n    nomad\n}\n"
    bare.deploy(objects)
    assert " /etc/coredns/custom/corp.server:2: 'nomad'" in bare.refusal()
    bare.api.delete(objects["custom"])
    assert "NodeHosts does not exist" not in bare.dry_run()


def test_code_from_the_cluster_is_not_run_here(bare, tmp_path):
    objects, proof = k3s(), tmp_path / "ran"
    objects["custom"]["data"] |= {
        "a.override": "python custom/a.py\n",
        "a.py": f"open({str(proof)!r}, 'w')\n",
    }
    bare.deploy(objects)
    assert "custom/a.py is not shipped" in bare.refusal()
    assert not proof.exists()


def test_variables_are_the_pods_and_not_this_machines(bare, monkeypatch):
    objects = kubeadm()
    container_of(objects["Deployment"])["env"] = [
        {"name": "SIZE", "value": "1232"},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    data = objects["ConfigMap"]["data"]
    data["Corefile"] = with_line(data["Corefile"], "bufsize {$SIZE}{$LOCAL}\n    bind {$IP}")
    bare.deploy(objects)
    monkeypatch.setenv("LOCAL", "x")
    assert "warning" not in bare.dry_run()


def test_a_file_from_a_secret_is_left_to_the_rollout(bare):
    objects = kubeadm()
    pod_of(objects["Deployment"])["volumes"].append({"name": "s", "secret": {"secretName": "s"}})
    mount = {"name": "s", "mountPath": "/etc/coredns/secret"}
    container_of(objects["Deployment"])["volumeMounts"].append(mount)
    bare.deploy(objects)
    bare.corefile = with_line(bare.corefile, "import /etc/coredns/secret/more")
    assert "/etc/coredns/secret/more does not exist here" in bare.dry_run()


def test_the_liveness_probe_must_be_answered(site, tmp_path):
    (tmp_path / "Corefile").write_text(site.corefile.replace("health {", "health :8081 {"))
    assert "add the line: health :8080" in site.refusal("--corefile", tmp_path / "Corefile")


def test_a_corefile_from_windows_that_loads_the_plugin_itself(site, tmp_path):
    text = with_line(site.corefile, "python plugins/hello.py\n    hello 192.0.2.7")
    (tmp_path / "Corefile").write_text(text, encoding="utf-16", newline="\r\n")
    assert "--plugin" in site.refusal("--corefile", tmp_path / "Corefile")
    text = site.dry_run("--corefile", tmp_path / "Corefile", "--plugin", HELLO)
    assert "warning" not in text
    assert "# python plugins/hello.py\n  +      hello 192.0.2.7\n" in text


def test_errors_name_the_users_own_file_and_line(site, tmp_path):
    corefile, plugin = tmp_path / "Corefile", tmp_path / "broken.py"
    corefile.write_text(". {\n    health\n    ready\n}\ntest {\n    hello\n}\n")
    text = site.refusal("--corefile", corefile, "--plugin", HELLO)
    assert f"{corefile}:6: hello: argument 1 is missing" in text
    plugin.write_text("\nimport not_installed_anywhere\n")
    assert f"{plugin}:2: ModuleNotFoundError" in site.run("up", "--plugin", plugin).text


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("my plugin.py", 1, "rename it"),
        ("hello.py", 1, "two different files"),
        ("large.txt", 1 << 20, "1 MiB"),
    ],
)
def test_files_that_a_config_map_cannot_hold(site, tmp_path, name, size, cause):
    (tmp_path / name).write_text("#" * size)
    assert cause in site.refusal("--plugin", HELLO, "--plugin", tmp_path / name)


def test_files_that_are_missing(site, tmp_path):
    assert f"cannot read {tmp_path}" in site.refusal("--plugin", tmp_path)
    assert "none: No such file" in site.refusal("--corefile", tmp_path / "none")


def test_data_files_are_shipped_byte_for_byte_and_not_loaded(site, tmp_path):
    (tmp_path / "names.db").write_bytes(b"\xff\x00")
    assert "none would be loaded" in site.refusal("--plugin", tmp_path / "names.db")
    text = site.dry_run("--plugin", HELLO, "--plugin", tmp_path / "names.db")
    assert "plugins.names.db: /wA=" in text
    assert "python /etc/corepy/plugins/hello.py\n" in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": ["sh", "-c"]}, "through sh"),
        ({"args": ["-conf", "/etc/coredns/Corefile", "-cpu", "1"]}, "no flag -cpu"),
        ({"args": ["-conf", "/Corefile"]}, "comes from no ConfigMap"),
    ],
)
def test_a_container_that_corepy_cannot_take_over_is_refused(bare, change, cause):
    objects = kubeadm()
    container_of(objects["Deployment"]).update(change)
    bare.deploy(objects)
    assert cause in bare.refusal()


def test_it_takes_the_clusters_dns_and_no_other_coredns(bare):
    objects = kubeadm()
    other = copy.deepcopy(objects["Deployment"])
    other["metadata"] = {"name": "public-dns", "namespace": "default", "labels": {"app": "public"}}
    bare.deploy({"other": other})
    assert "default/public-dns is not labelled" in bare.refusal()
    bare.deploy(objects)
    assert "change Deployment kube-system/coredns" in bare.dry_run()
    other["metadata"] = objects["Deployment"]["metadata"] | {"name": "coredns-two"}
    bare.api.create(other)
    assert "kube-system/coredns and Deployment kube-system/coredns-two" in bare.refusal()


def test_a_user_who_may_not_make_the_last_step_makes_none(site):
    token = site.cluster.token({"apps": ["deployments"]}, name="editor")
    rules = [
        {"apiGroups": ["", RBAC, "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["corepy.test"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "create"]},
    ]
    site.api.call("PATCH", f"/apis/{RBAC}/v1/clusterroles/system:editor", {"rules": rules})
    site.kubeconfig = site.cluster.kubeconfig({"token": token})
    eventually(
        lambda: (
            "cannot change Deployment kube-system/coredns"
            in site.run("up", "--image", "a", "--yes").text
        )
    )
    assert site.snapshot() == site.original


def test_a_corefile_under_another_key_and_a_sub_path_is_found(bare):
    objects = kubeadm()
    volume = pod_of(objects["Deployment"])["volumes"][0]
    source = {"name": "coredns", "items": [{"key": "Corefile", "path": "conf/dns"}]}
    volume.update(configMap=None, projected={"sources": [{"configMap": source}]})
    container = container_of(objects["Deployment"])
    container["volumeMounts"][0].update(mountPath="/srv/Corefile", subPath="conf/dns")
    container.update(args=[], workingDir="/srv")
    bare.deploy(objects)
    assert "- /srv/Corefile" in bare.dry_run()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--add", "lgo"], "--add 'lgo': unknown directive"),
        (["--add", "log }"], "--add 'log }': this } closes nothing"),
        (["--add", "cache {"], "--add 'cache {': this { is never closed"),
        (["--add", "a.test:53"], "a server block with its braces"),
        (["--add", "hello", "--plugin", HELLO], "--add 'hello': hello: argument 1 is missing"),
        (["--add", "python /tmp/other.py"], "give it with --plugin"),
    ],
)
def test_a_bad_line_is_named_before_anything_changes(site, flags, cause):
    assert cause in site.refusal(*flags)


def test_it_warns_of_what_may_put_the_service_back(bare):
    bare.deploy(helm())
    assert "helm upgrade" in bare.dry_run()


def test_the_add_on_managers_label_means_nothing_on_microk8s(site):
    labels = {"addonmanager.kubernetes.io/mode": "Reconcile"}
    site.api.patch(site.deployment, {"metadata": {"labels": labels}})
    assert "AKS" in site.dry_run()
    site.add_node(labels={"microk8s.io/cluster": "true"})
    assert "warning" not in site.dry_run()


def test_an_object_of_someone_else_is_neither_overwritten_nor_removed(site):
    theirs = copy.deepcopy(site.objects["Deployment"])
    theirs["metadata"] = {"name": "corepy", "namespace": "kube-system"}
    site.api.create(theirs)
    site.api.create(config_map("corepy-plugins", {"a": "b"}))
    before = site.snapshot()
    assert "corepy up did not make it" in site.refusal()
    site.down()
    assert site.snapshot() == before


def test_the_capability_that_the_image_needs_is_added(bare):
    objects = kubeadm()
    del container_of(objects["Deployment"])["securityContext"]["capabilities"]["add"]
    bare.deploy(objects)
    assert "NET_BIND_SERVICE" in bare.dry_run()
