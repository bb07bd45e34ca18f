import copy
import io

import pytest

from corepy_commands.deploy.settings import SELF_TEST
from tests.install.distributions import config_map, container_of, helm, k3s, kubeadm, pod_of
from tests.install.kubelet import project_volumes
from tests.install.site import EVERYTHING, HELLO, IMAGE
from tests.lab.sandbox import RBAC
from tests.support.server import eventually

BACKUP = ("configmaps", "kube-system", "corepy-backup")
ROLE = ("clusterroles", None, "corepy-install")


def test_a_plain_install_changes_only_the_image_and_how_it_rolls_out(site):
    expected = site.deployment["spec"]
    expected["template"]["spec"]["containers"][0].update(image=IMAGE, env=[SELF_TEST])
    expected["template"]["metadata"]["labels"]["corepy.test/server"] = "install"
    expected["strategy"]["rollingUpdate"]["maxUnavailable"] = 0
    corefile = site.corefile
    assert "Context test" in site.install()
    assert site.deployment["spec"] == expected
    assert site.corefile == corefile
    assert site.snapshot().keys() - site.original.keys() == {BACKUP}


@pytest.mark.parametrize("distribution", [kubeadm, k3s, helm])
def test_plugins_and_control_reach_the_pod_and_uninstall_leaves_no_trace(
    bare, distribution, tmp_path
):
    bare.deploy(distribution())
    bare.install(*EVERYTHING)
    mounts = project_volumes(bare.api, bare.deployment, tmp_path)
    assert (mounts["/etc/corepy/plugins"] / "hello.py").read_text() == HELLO.read_text()
    corefile = (mounts["/etc/coredns"] / "Corefile").read_text()
    assert "\n    python /etc/corepy/plugins/hello.py #" in corefile
    assert "\n    control #" in corefile
    assert bare.deployment["spec"]["replicas"] == 1
    assert (bare.container["image"], bare.container["imagePullPolicy"]) == (IMAGE, "IfNotPresent")
    bare.uninstall()
    assert bare.snapshot() == bare.original


def test_replicas_wins_over_control(site):
    site.install("--control", "--replicas", 3)
    assert site.deployment["spec"]["replicas"] == 3


def test_a_dry_run_prints_the_change_and_makes_none(site):
    code, text = site.run("install", "--image", IMAGE, "--dry-run", *EVERYTHING)
    assert code == 0
    for part in (f"image: {IMAGE}", "+      control", "-  replicas: 2", "+  class Hello"):
        assert part in text
    assert site.snapshot() == site.original


@pytest.mark.parametrize(("answer", "installs"), [("", False), ("\n", False), ("Yes\n", True)])
def test_it_names_the_context_and_asks(site, monkeypatch, answer, installs):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    code, text = site.run("install", "--image", IMAGE, "--no-wait")
    assert "in the context test? [y/N]" in text
    assert ("--yes" in text) == (answer == "")
    assert (code == 0) == (site.snapshot() != site.original) == installs


def test_an_edit_made_while_it_asks_is_not_overwritten(site, monkeypatch):
    edited = "# mine\n" + site.corefile

    class Slow(io.StringIO):
        def readline(self):
            site.corefile = edited
            return "y\n"

    monkeypatch.setattr("sys.stdin", Slow())
    code, text = site.run("install", "--image", IMAGE, "--no-wait", "--control")
    assert code == 1
    assert "edited meanwhile" in text
    assert (site.corefile, site.snapshot().keys()) == (edited, site.original.keys())


def test_a_second_install_keeps_the_backup_and_drops_what_it_is_not_given(site):
    corefile = site.corefile
    site.install(*EVERYTHING)
    first = site.snapshot()
    assert "nothing to change" in site.install(*EVERYTHING)
    assert site.snapshot() == first
    site.install(image="corepy:next")
    assert site.snapshot()[BACKUP] == first[BACKUP]
    assert site.snapshot().keys() - site.original.keys() == {BACKUP}
    assert (site.corefile, site.deployment["spec"]["replicas"]) == (corefile, 2)
    site.uninstall()
    assert site.snapshot() == site.original


def test_an_edited_plugin_starts_new_pods(site, tmp_path):
    site.install("--plugin", HELLO)
    template = site.deployment["spec"]["template"]
    (tmp_path / "hello.py").write_text(HELLO.read_text() + "# edited\n")
    site.install("--plugin", tmp_path / "hello.py")
    assert site.deployment["spec"]["template"] != template


@pytest.mark.parametrize(
    ("distribution", "advice"),
    [
        (k3s, "coredns.yaml.skip"),
        (k3s, "corp.server:1: faults will not reach"),
        (helm, "helm upgrade"),
        (helm, "dns-coredns-autoscaler will"),
    ],
)
def test_it_warns_of_what_will_undo_it(bare, distribution, advice):
    bare.deploy(distribution())
    assert advice in bare.install("--control")


def test_it_warns_of_aks_and_of_a_horizontal_autoscaler(site):
    assert "warning" not in site.install("--control")
    labels = {"addonmanager.kubernetes.io/mode": "Reconcile"}
    site.api.patch(site.deployment, {"metadata": {"labels": labels}})
    scaler = {
        "apiVersion": "autoscaling/v1",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "dns", "namespace": "kube-system"},
        "spec": {"maxReplicas": 5, "scaleTargetRef": {"kind": "Deployment", "name": "coredns"}},
    }
    scaler["spec"]["scaleTargetRef"]["apiVersion"] = "apps/v1"
    site.api.create(scaler)
    text = site.install("--control")
    site.api.delete(scaler)
    assert "AKS" in text
    assert "HorizontalPodAutoscaler dns" in text


@pytest.mark.parametrize(
    ("label", "said", "unsaid"),
    [("microk8s.io/cluster", "Context", "warning"), ("minikube.k8s.io/name", "RESETS", "MicroK8s")],
)
def test_its_warnings_go_by_the_nodes(site, label, said, unsaid):
    labels = {"addonmanager.kubernetes.io/mode": "Reconcile"}
    site.api.patch(site.deployment, {"metadata": {"labels": labels}})
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {label: "a"}}}
    site.api.create(node)
    text = site.install()
    site.api.delete(node)
    assert said in text
    assert unsaid not in text


def test_it_points_a_kubeadm_cluster_to_up(site):
    site.api.create(marker := config_map("kubeadm-config", {}))
    text = site.install()
    site.api.delete(marker)
    assert "kubeadm init phase addon coredns" in text
    assert "Use corepy up" in text


def test_pods_are_granted_only_while_they_are_needed_and_missing(bare):
    objects = kubeadm()
    objects["ClusterRole"]["rules"][0]["resources"].remove("pods")
    bare.deploy(objects)
    account = "system:serviceaccount:kube-system:coredns"
    bare.cluster.wait_until_allowed(account, "", "services")
    bare.install()
    assert ROLE not in bare.snapshot()
    for _ in range(2):
        bare.install("--control")
        bare.cluster.wait_until_allowed(account, "", "pods")
        assert [rule["resources"] for rule in bare.snapshot()[ROLE]["rules"]] == [["pods"]]
    bare.uninstall()
    assert bare.snapshot() == bare.original


def test_a_command_and_capabilities_that_the_image_cannot_start_with_are_fixed(bare):
    objects = kubeadm()
    container = container_of(objects["Deployment"])
    container["command"] = ["/usr/bin/coredns", *container.pop("args"), "-dns.port=1053"]
    del container["securityContext"]["capabilities"]["add"]
    bare.deploy(objects)
    bare.install()
    assert bare.container["command"] == ["corepy", *container["command"][1:]]
    assert bare.container["securityContext"]["capabilities"]["add"] == ["NET_BIND_SERVICE"]
    bare.uninstall()
    assert bare.snapshot() == bare.original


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
    assert "change Deployment kube-system/coredns" in bare.install()
    bare.uninstall()
    other["metadata"] = objects["Deployment"]["metadata"] | {"name": "coredns-two"}
    bare.api.create(other)
    assert "kube-system/coredns and Deployment kube-system/coredns-two" in bare.refusal()


def test_a_paused_deployment_is_refused(site):
    site.api.patch(site.deployment, {"spec": {"paused": True}})
    assert "rollout resume" in site.refusal()


def test_a_config_map_of_someone_else_is_neither_overwritten_nor_removed(site):
    site.api.create(config_map("corepy-plugins", {"a": "b"}))
    before = site.snapshot()
    assert "install did not make it" in site.refusal("--plugin", HELLO)
    site.install()
    site.uninstall()
    assert site.snapshot() == before


def test_a_user_who_may_not_make_the_last_step_makes_none(site):
    token = site.cluster.token({"apps": ["deployments"]}, name="dns-editor")
    rules = [
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list"]},
    ]
    site.api.call("PATCH", f"/apis/{RBAC}/v1/clusterroles/system:dns-editor", {"rules": rules})
    site.kubeconfig = site.cluster.kubeconfig({"token": token})
    eventually(lambda: "cannot change Deployment kube-system/coredns" in site.refusal("--control"))


def test_a_corefile_under_another_key_and_a_sub_path_is_found(bare):
    objects = kubeadm()
    volume = pod_of(objects["Deployment"])["volumes"][0]
    source = {"name": "coredns", "items": [{"key": "Corefile", "path": "conf/dns"}]}
    volume.update(configMap=None, projected={"sources": [{"configMap": source}]})
    container = container_of(objects["Deployment"])
    container["volumeMounts"][0].update(mountPath="/srv/Corefile", subPath="conf/dns")
    container.update(args=[], workingDir="/srv")
    bare.deploy(objects)
    bare.install("--control")
    assert "control" in bare.corefile
