"""What install checks before it changes anything."""

from pathlib import Path

import pytest

from tests.install.distributions import container_of, k3s, kubeadm, pod_of
from tests.install.site import HELLO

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
    assert "warning" not in site.install(*flags)


def test_a_glob_for_the_shipped_files_is_commented_out(site):
    site.corefile = with_line(site.corefile, "python plugins/*.py")
    site.install("--plugin", HELLO)
    assert "# python plugins/*.py" in site.corefile


def test_a_file_outside_the_mounts_may_be_in_the_image(site, tmp_path):
    here = tmp_path / "more"
    here.write_text("nomad\n")
    site.corefile = with_line(site.corefile, f"import {here}")
    assert f"{here} does not exist here" in site.install()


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
    assert "NodeHosts" not in bare.install()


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
    bare.install("--control")
    assert "bufsize {$SIZE}{$LOCAL}" in bare.corefile


def test_a_file_from_a_secret_is_left_to_the_rollout(bare):
    objects = kubeadm()
    pod_of(objects["Deployment"])["volumes"].append({"name": "s", "secret": {"secretName": "s"}})
    mount = {"name": "s", "mountPath": "/etc/coredns/secret"}
    container_of(objects["Deployment"])["volumeMounts"].append(mount)
    bare.deploy(objects)
    bare.corefile = with_line(bare.corefile, "import /etc/coredns/secret/more")
    assert "/etc/coredns/secret/more does not exist here" in bare.install()


@pytest.mark.parametrize(("old", "new"), [("ready", ""), ("health {", "health :8081 {")])
def test_the_probes_must_be_answered(site, tmp_path, old, new):
    (tmp_path / "Corefile").write_text(site.corefile.replace(old, new))
    assert f"add the line: {old.split()[0]} :8" in site.refusal("--corefile", tmp_path / "Corefile")


def test_a_corefile_from_windows_that_loads_the_plugin_itself(site, tmp_path):
    text = with_line(site.corefile, "python plugins/hello.py\n    hello 192.0.2.7")
    (tmp_path / "Corefile").write_text(text, encoding="utf-16", newline="\r\n")
    assert "--plugin" in site.refusal("--corefile", tmp_path / "Corefile")
    assert "warning" not in site.install("--corefile", tmp_path / "Corefile", "--plugin", HELLO)
    assert "    # python plugins/hello.py\n    hello 192.0.2.7\n" in site.corefile
    site.uninstall()
    assert site.snapshot() == site.original


def test_errors_name_the_users_own_file_and_line(site, tmp_path):
    corefile, plugin = tmp_path / "Corefile", tmp_path / "broken.py"
    corefile.write_text(". {\n    health\n    ready\n}\ntest {\n    hello\n}\n")
    text = site.refusal("--corefile", corefile, "--plugin", HELLO, "--control")
    assert f"{corefile}:6: hello: argument 1 is missing" in text
    plugin.write_text("\nimport not_installed_anywhere\n")
    assert f"{plugin}:2: ModuleNotFoundError" in site.refusal("--plugin", plugin)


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
    assert "give --plugin a file" in site.refusal("--plugin", tmp_path)
    assert "give --corefile a file" in site.refusal("--corefile", tmp_path / "none")


def test_data_files_are_shipped_byte_for_byte_and_not_loaded(site, tmp_path):
    (tmp_path / "names.db").write_bytes(b"\xff\x00")
    assert "none would be loaded" in site.refusal("--plugin", tmp_path / "names.db")
    site.install("--plugin", HELLO, "--plugin", tmp_path / "names.db")
    shipped = site.snapshot()["configmaps", "kube-system", "corepy-plugins"]
    assert shipped["binaryData"] == {"names.db": "/wA="}
    assert "names.db" not in site.corefile
