"""`up`, `status` and `down` against a real API server and its controllers. See also tests/node."""

import asyncio
import io
import json
import random
import re
import signal
import subprocess
import time

import pytest

from corepy.kube import Source
from corepy.kube.discovery import SERVER
from corepy.kube.kinds import UPDATES_LABEL
from corepy_commands.cluster import Cluster, connect, lease
from tests.install.distributions import config_map, container_of, helm, k3s, kubeadm, pod_of, secret
from tests.install.index import script_block
from tests.install.kubelet import project_volumes
from tests.install.site import HELLO, IMAGE, WITH_HELLO, survives
from tests.support.dns_objects import dns_fault
from tests.support.server import COREPY, eventually

PODS = "/api/v1/namespaces/kube-system/pods"
WATCHER = """
from corepy import Plugin
from corepy.kube import ObjectWatcher

class Watcher(Plugin):
    name = "watcher"

    def link(self):
        self.block.find(ObjectWatcher).watch("v1", "ConfigMap")
"""


@pytest.fixture
def swap_cluster(controlled_cluster):
    return controlled_cluster


def start(site, command, *flags):
    words = [*COREPY, command, "--kubeconfig", site.kubeconfig, "--yes", *flags]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(("distribution", "replicas"), [(kubeadm, 2), (k3s, 1), (helm, 2)])
def test_there_and_back(bare, distribution, replicas, tmp_path):
    bare.deploy(distribution())
    corefile, template = bare.corefile, bare.deployment["spec"]["template"]
    assert "no line uses" not in bare.up(*WITH_HELLO)
    assert bare.answering() == [IMAGE] * replicas
    assert (bare.corefile, bare.deployment["spec"]["template"]) == (corefile, template)
    ours = bare.corepy
    assert container_of(ours)["resources"]["limits"] == {"memory": "512Mi"}
    assert "k8s-app" not in ours["metadata"]["labels"]
    assert ("lifecycle" in container_of(ours)) == (distribution is k3s)  # it has no lameduck
    mounts = project_volumes(bare.api, ours, tmp_path)
    assert (mounts["/etc/coredns"] / "Corefile").read_text() == corefile
    assert (mounts["/etc/corepy"] / "plugins/hello.py").read_text() == HELLO.read_text()
    assert "hello 192.0.2.7" in (mounts["/etc/corepy"] / "overlay").read_text()
    first = bare.snapshot()
    assert "nothing to change" in bare.up(*WITH_HELLO)
    assert bare.snapshot() == first
    bare.down()
    assert bare.snapshot() == bare.original
    eventually(lambda: bare.answering() == [container_of(bare.deployment)["image"]] * replicas, 60)


def test_a_reset_leaves_nothing_of_a_run_and_a_failed_one_changes_nothing(site):
    code, text = site.run("up", "--yes", "--image", "corepy:absent")
    assert (code, site.snapshot()) == (1, site.original)
    assert "ImagePullBackOff" in text
    site.up()
    plain = site.snapshot()
    assert "turn it on with --add hello" in site.up("--plugin", HELLO, "--replicas", 3)
    assert (len(site.snapshot()), site.answering()) == (len(plain), [IMAGE] * 3)
    site.up("--reset")
    assert site.snapshot() == plain
    code, text = site.run("up", "--yes", "--image", "corepy:crashes", *WITH_HELLO)
    assert (code, site.snapshot(), site.answering()) == (1, plain, [IMAGE] * 2)
    assert "back-off 10s" in text
    assert "\x1b" not in text


def test_it_waits_for_a_definition_that_is_being_deleted_and_makes_it_again(site):
    site.up()
    fault = dns_fault("default/x", name="db", drop=True)
    fault["metadata"]["finalizers"] = ["corepy.test/held"]
    site.api.create(fault)
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/dnsfaults.corepy.test"
    site.api.call("DELETE", path)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("COREPY_ROLLOUT_TIMEOUT", "1s")
            code, text = site.run("up", "--yes", "--image", IMAGE)
        assert (code, "is still being deleted" in text) == (1, True)
    finally:
        site.api.patch(fault, {"metadata": {"finalizers": None}})
    site.up()
    assert "deletionTimestamp" not in site.api.call("GET", path)["metadata"]


def test_it_asks_first_and_a_dry_run_changes_nothing(site, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    code, text = site.run("up", "--image", IMAGE)
    assert (code, "of the context test? [y/N]" in text) == (1, True)
    code, text = site.run("up", "--dry-run", "--image", IMAGE, *WITH_HELLO)
    assert (code, site.snapshot()) == (0, site.original)
    for part in (f"image: {IMAGE}", "hello 192.0.2.7", "+  replicas: 0", "ingress"):
        assert part in text
    assert "ingress" not in site.dry_run("--no-ingress")


def test_a_corefile_of_ones_own_leaves_the_clusters_alone(site, tmp_path):
    corefile = site.corefile
    (tmp_path / "Corefile").write_text(corefile.replace("ready", "ready :9\nlog"), newline="\r\n")
    site.up("--corefile", tmp_path / "Corefile")
    container = container_of(site.corepy)
    assert container["args"][:2] == ["-conf", "/etc/corepy/Corefile"]
    assert (container["readinessProbe"]["httpGet"]["port"], site.corefile) == (9, corefile)
    assert "given with --corefile" in site.run("status").text


def test_either_may_be_killed_after_any_write(site):
    eventually(lambda: site.answering(), 60)
    for action in (site.up, site.down):
        kills = 0
        while not survives(1, action):
            assert site.answering()
            kills += 1
        assert kills >= 8
    assert site.snapshot() == site.original
    for writes in (1, 8):
        assert not survives(writes, site.up)
        site.down()
        assert site.snapshot() == site.original


def test_down_follows_a_killed_up_and_waits_out_its_lock(site, monkeypatch):
    with start(site, "up", "--image", "corepy:pending") as process:
        eventually(
            lambda: any(key[0::2] == ("deployments", "corepy") for key in site.snapshot()), 60
        )
        process.kill()
    monkeypatch.setattr(lease, "DURATION", 1)
    assert f"Waiting for corepy up (process {process.pid}" in site.down()
    assert site.snapshot() == site.original


def test_a_run_that_lost_its_lock_writes_no_more(site, monkeypatch):
    monkeypatch.setenv("COREPY_ROLLOUT_TIMEOUT", "5s")
    with start(site, "up", "--image", "corepy:pending") as process:
        try:
            eventually(lambda: ("deployments", "kube-system", "corepy") in site.snapshot(), 60)
            process.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(lease, "DURATION", 3)
            monkeypatch.delenv("COREPY_ROLLOUT_TIMEOUT")
            site.up()
            after = site.snapshot()
        finally:
            process.send_signal(signal.SIGCONT)
        assert "took over meanwhile" in process.communicate()[0]
    assert (process.returncode, site.snapshot()) == (1, after)


async def test_a_renewal_whose_reply_was_lost_keeps_the_lock(site, monkeypatch):
    async with connect(Source(kubeconfig=site.kubeconfig)) as cluster, lease.locked(cluster, "up"):
        site.api.call("PATCH", lease.LEASE.path, {"spec": {"leaseDurationSeconds": 11}})
        monkeypatch.setattr(lease, "DURATION", 1)
        await asyncio.sleep(0.3)
        await cluster.before_write()
        assert (await cluster.get(lease.LEASE))["spec"]["leaseDurationSeconds"] != 11


def test_runs_at_the_same_time_take_turns(site):
    def together(*commands):
        processes = [start(site, *words) for words in commands]
        while any(process.poll() is None for process in processes):
            assert site.answering()
            time.sleep(0.1)
        texts = [process.communicate()[0] for process in processes]
        assert [process.returncode for process in processes] == [0, 0], texts

    eventually(lambda: site.answering(), 60)
    together(["up", "--image", "corepy:a"], ["up", "--image", "corepy:b", "--add", "log"])
    assert site.answering() in (["corepy:a"] * 2, ["corepy:b"] * 2)
    together(["down"], ["up", "--image", IMAGE])
    together(["down"], ["down"])
    assert site.snapshot() == site.original


def test_down_leaves_corepy_if_coredns_cannot_come_back(site):
    site.up()
    broken = site.deployment
    container_of(broken)["image"] = "corepy:crashes"
    site.api.patch(broken, {"spec": {"template": {"spec": pod_of(broken)}}})
    before = site.snapshot()
    code, text = site.run("down", "--yes")
    assert (code, site.snapshot(), site.answering()) == (1, before, [IMAGE] * 2)
    assert "corepy stays" in text
    site.api.delete(broken)
    code, text = site.run("down", "--yes")
    assert (code, site.answering(), "would have no DNS" in text) == (1, [IMAGE] * 2, True)


def test_a_failed_down_keeps_coredns_running_if_corepy_does_not_answer(site):
    site.up()
    site.api.delete(site.corepy)
    broken = site.deployment
    container_of(broken)["image"] = "corepy:absent"
    site.api.patch(broken, {"spec": {"template": {"spec": pod_of(broken)}}})
    code, text = site.run("down", "--yes")
    assert (code, site.deployment["spec"]["replicas"]) == (1, 2)
    assert "corepy has no ready pod" in text
    assert SERVER not in site.api.get(site.objects["Service"])["spec"]["selector"]


def test_coredns_stays_if_something_scales_corepy_to_zero_meanwhile(site):
    with start(site, "up", "--image", "corepy:pending") as process:
        eventually(lambda: ("deployments", "kube-system", "corepy") in site.snapshot(), 60)
        site.api.patch(site.corepy, {"spec": {"replicas": 0}})
        text = process.communicate()[0]
    assert (process.returncode, site.snapshot()) == (1, site.original), text
    assert "scaled Deployment kube-system/corepy to zero" in text


def test_a_fresh_k3s_gets_pods_that_fit_beside_its_coredns(bare):
    objects = k3s()
    del objects["custom"]
    spread = {"maxSkew": 1, "labelSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    by_zone = {"topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway"}
    by_node = {"topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    pod_of(objects["Deployment"])["topologySpreadConstraints"] = [
        spread | by_node,
        spread | by_zone,
    ]
    bare.deploy(objects)
    bare.up()
    assert pod_of(bare.corepy)["topologySpreadConstraints"] == [spread | by_zone]


def test_status_says_who_answers_and_what_is_overridden(site):
    eventually(lambda: site.deployment["status"].get("readyReplicas"), 60)
    assert "Answering: CoreDNS\n" in site.run("status").text
    site.up(*WITH_HELLO)
    metadata = {"name": "slow", "namespace": "default"}
    fault = {"apiVersion": "corepy.test/v1", "kind": "DNSFault", "metadata": metadata}
    fault["spec"] = {"name": "db.*", "delay": "2s"}
    site.api.call("POST", "/apis/corepy.test/v1/namespaces/default/dnsfaults", fault)
    code, text = site.run("status")
    assert (code, "warning" in text) == (0, False)
    for part in ("Answering: corepy\n", "kube-system/coredns, key Corefile", "files: hello.py"):
        assert part in text
    assert 'DNSFault default/slow: {"delay": "2s", "name": "db.*"} (not active' in text
    status = json.loads(site.run("status", "-o", "json").text)
    assert (status["answering"], status["plugins"]) == (["corepy"], ["hello.py"])
    assert [(x["name"], x["active"]) for x in status["overrides"]] == [("slow", False)]
    site.api.patch(site.deployment, {"spec": {"replicas": 3}})
    eventually(lambda: site.deployment["status"].get("readyReplicas"), 60)
    assert (site.answering(), "warning" in site.run("status").text) == ([IMAGE] * 2, False)
    site.api.patch(site.objects["Service"], {"spec": {"selector": {SERVER: None}}})
    text = site.run("status").text
    assert "Answering: corepy and CoreDNS" in text
    assert "CoreDNS runs beside corepy" in text
    assert "answers a share of the queries" in site.run("queries").text
    site.up()
    site.down("--purge")
    assert site.deployment["spec"]["replicas"] == 3


def test_a_newer_record_stops_every_command(site):
    site.api.create(config_map("corepy-up", {"state.json": json.dumps({"version": 3})}))
    for words in (["up", "--yes", "--image", IMAGE], ["down", "--yes"], ["status"]):
        code, text = site.run(*words)
        assert (code, "format version 3, and this corepy reads up to 2" in text) == (1, True)


def test_a_rollout_that_stalls_is_rolled_back(site, monkeypatch):
    monkeypatch.setenv("COREPY_ROLLOUT_TIMEOUT", "3s")
    code, text = site.run("up", "--image", "corepy:pending", "--yes")
    assert (code, site.snapshot()) == (1, site.original)
    assert "no progress for 3 s" in text
    assert "Insufficient memory" in text
    assert "no progress for 3 s" in site.run("up", "--image", "corepy:slow", "--yes").text


def test_pods_that_cannot_be_made_end_the_wait(site, monkeypatch):
    monkeypatch.setenv("COREPY_ROLLOUT_TIMEOUT", "20s")
    site.api.patch(site.deployment, {"spec": {"template": {"spec": {"priorityClassName": "a"}}}})
    before = site.snapshot()
    assert "no PriorityClass with name a" in site.run("up", "--image", IMAGE, "--yes").text
    assert site.snapshot() == before


def test_failing_pods_of_an_interrupted_run_do_not_fail_the_next(site):
    with start(site, "up", "--image", "corepy:pending") as process:
        eventually(lambda: ("deployments", "kube-system", "corepy") in site.snapshot(), 60)
        process.send_signal(signal.SIGINT)
        assert "run corepy up again, or corepy down" in process.communicate()[0]
    assert process.returncode == 130
    pod = pod_of(site.corepy)
    pod["containers"][0]["image"] = "corepy:crashes"
    site.api.patch(site.corepy, {"spec": {"template": {"spec": pod}}})
    eventually(lambda: "CrashLoopBackOff" in str(site.api.call("GET", "/api/v1/pods")), 60)
    site.up()
    assert site.answering() == [IMAGE] * 2


def test_no_key_is_printed(site):
    key = "bmV2ZXItcHJpbnQtdGhpcy1rZXk="
    tsig = f"tsig {{\n    secret key.test. {key}\n}}"
    texts = [
        site.dry_run("--add", tsig),
        site.refusal("--add", f"{tsig} }}"),
        site.up("--add", tsig),
    ]
    for flags in ([], ["-o", "json"]):  # a new process, which has not met the key before
        words = [*COREPY, "status", "--kubeconfig", site.kubeconfig, *flags]
        texts.append(subprocess.check_output(words, text=True))
    assert all("key.test." in text for text in (*texts[:2], *texts[3:]))
    assert key not in "".join(texts)


def test_down_keeps_what_the_user_made_unless_it_purges(site):
    site.up()
    stored = config_map("corepy-updates-a", {})
    stored["metadata"]["labels"] = {UPDATES_LABEL: "a"}
    site.api.create(stored)
    path = "/apis/corepy.test/v1/namespaces/default/dnsrecords"
    record = {"apiVersion": "corepy.test/v1", "kind": "DNSRecord"}
    record["spec"] = {"records": ["a.test A 192.0.2.1"]}
    for name, labels in ("mine", {}), ("override", {"corepy.test/made-by": "command"}):
        site.api.call("POST", path, record | {"metadata": {"name": name, "labels": labels}})
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    site.api.call("PATCH", f"{path}/mine/status", {"status": active})
    for _ in range(2):
        assert ": DNSRecord default/mine, ConfigMap kube-system/corepy-updates-a\n" in site.down()
    [kept] = site.api.call("GET", path)["items"]
    assert (kept["spec"], kept.get("status")) == (record["spec"], None)
    left = {name for _, _, name in site.snapshot().keys() - site.original.keys()}
    assert left == {"dnsrecords.corepy.test", "corepy-updates-a"}
    assert "Kept" not in site.down("--purge")
    assert site.snapshot() == site.original


def test_down_keeps_an_object_that_is_made_while_it_runs(site):
    site.up()
    write, fault = Cluster.write, dns_fault("default/late", name="a.test", delay="1s")

    async def with_a_late_object(cluster, ref, *arguments, dry_run):
        if ref.kind == "Service" and not dry_run:
            site.api.create(fault)
        await write(cluster, ref, *arguments, dry_run=dry_run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "write", with_a_late_object)
        assert "DNSFault default/late" in site.down()
    assert site.api.get(fault)
    site.down("--purge")


def test_what_the_released_up_made_is_upgraded_with_all_that_it_was_given(site, index):
    site.restore("up-b82fc49")
    index.add_server_needs()
    old = site.mounted("overlay")
    key = re.search(r"secret \S+ (\S+)", old)[1]
    assert "This takes out the image corepy:old\n" in site.up(image=None)
    new = site.mounted("overlay").replace("    # Added:\n", "").replace("{$COREPY_KEY_1}", key)
    assert new.splitlines()[1:] == old.splitlines()[1:]
    assert site.mounted("plugins/hello.py") == HELLO.read_text()
    assert site.answering() == ["python:3.14-slim"] * 2
    assert key not in str(site.snapshot())
    site.down()
    assert site.snapshot().keys() == site.original.keys()


def test_what_the_released_up_made_is_removed(site):
    site.restore("up-b82fc49")
    site.down()
    assert (site.snapshot().keys(), site.deployment["spec"]["replicas"]) == (
        site.original.keys(),
        2,
    )


def test_wheels_are_sent_once_and_old_ones_go(site, index, tmp_path):
    def wheels():
        return {name for _, _, name in site.snapshot() if name.startswith("corepy-wheels-")}

    index.add_server_needs()
    index.add("large", files={"large.bin": random.Random(1).randbytes(2_500_000)})
    site.up(image=None)
    plain = wheels()
    assert "nothing to change" in site.up(image=None)
    plugin = tmp_path / "hello.py"
    plugin.write_text(script_block("large") + HELLO.read_text())
    site.up("--plugin", plugin, image=None)
    assert len(wheels() - plain) == 3
    assert len(plain - wheels()) == 1  # corepy's own stay
    sources = pod_of(site.corepy)["volumes"][-1]["projected"]["sources"]
    assert {source["configMap"]["name"] for source in sources} == wheels()
    site.down()
    assert site.snapshot() == site.original


def test_an_edit_is_for_the_running_pods_and_any_other_change_for_new_ones(site, index, tmp_path):
    def is_in_place(*more, image=None):
        text = site.dry_run(*flags, *more, image=image)
        assert ("change Deployment" in text) == ("create ConfigMap kube-system/corepy-" in text)
        return "change Deployment" not in text

    index.add_server_needs()
    (plugin := tmp_path / "hello.py").write_text(HELLO.read_text())
    (data := tmp_path / "data.txt").write_text("a")
    flags = "--plugin", plugin, "--plugin", data, "--add", "hello 192.0.2.7"
    site.up(*flags, image=None)
    data.write_text("b")
    assert not is_in_place()
    data.write_text("a")
    plugin.write_text(edited := HELLO.read_text().replace("hello.test", "edited.test"))
    assert is_in_place()
    assert not any(is_in_place(*x) for x in (["--add", "log"], ["--env", "A=b"], ["--replicas", 3]))
    plugin.write_text(
        edited + WATCHER.replace('"watcher"', '"hello"').replace("Watcher(Plugin", "Hello(Hello")
    )
    assert not is_in_place()  # It needs more rights.

    plugin.write_text(edited)
    for ready, count in ("False", 1), ("True", 2):
        pod = site.api.call("GET", f"{PODS}?labelSelector={SERVER}")["items"][0]["metadata"]["name"]
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        site.api.call("PATCH", f"{PODS}/{pod}/status", {"status": status})
        eventually(lambda count=count: site.corepy["status"].get("readyReplicas") == count, 60)
        assert is_in_place() == (count == 2)
    assert "so new ones try" in site.up(*flags, image=None)  # No kubelet runs its trial.
    assert site.mounted("plugins/hello.py") == edited
    assert "nothing to change" in site.up(*flags, image=None)

    name = pod_of(site.corepy)["volumes"][1]["configMap"]["name"]
    site.api.patch(config_map(name, {}), {"metadata": {"annotations": {"corepy/loading": "true"}}})
    assert "may not have loaded" in site.run("status").text
    assert not is_in_place()
    site.up(*flags, image=None)
    assert "may not have loaded" not in site.run("status").text
    site.up(*flags)
    plugin.write_text(HELLO.read_text())
    assert not is_in_place(image=IMAGE)  # It may hold another corepy.


def test_a_run_keeps_what_it_is_not_given_and_names_what_it_takes_out(site, tmp_path, monkeypatch):
    proof, plugin = tmp_path / "ran", tmp_path / "watcher.py"
    plugin.write_text(f"open({str(proof)!r}, 'w').close()\n{WATCHER}")
    (tmp_path / "Corefile").write_text(site.corefile)
    site.api.create(secret("dns-login", PASSWORD="open-sesame-42"))
    monkeypatch.setenv("FROM_SHELL", "s3cr3t-of-the-shell")
    lines = "watcher", "cache 5 {\n  prefetch 2 # }\n}", "a.test:53 {\n  whoami\n}"
    site.up(
        *("--plugin", plugin, "--plugin", HELLO, "--corefile", "Corefile", "--replicas", 3),
        *(word for line in lines for word in ("--add", line)),
        *(
            "--no-ingress",
            "--env",
            "A=$(B)$$",
            "--env",
            "FROM_SHELL",
            "--env",
            "API_TOKEN=t0k3n-42",
        ),
        *("--secret-env", "dns-login", "--secret-files", "dns-login"),
    )
    first = site.snapshot()
    assert "configmaps" in str([item.get("rules") for item in first.values()])
    open_text = str([item for key, item in first.items() if key[0] != "secrets"])
    assert not any(word in open_text for word in ("s3cr3t", "t0k3n", "sesame"))
    proof.unlink()
    assert "nothing to change" in site.up()
    assert (site.snapshot(), proof.exists()) == (first, False)
    assert "--add 'wathcer': unknown directive" in site.refusal("--add", "wathcer")
    assert "'watcher', kept from an earlier run" in site.refusal("--plugin", HELLO)

    site.api.patch(secret("dns-login"), {"stringData": {"PASSWORD": "another"}})
    text = site.up("--add", "watcher")
    assert re.findall("This takes out (.*)", text) == [
        "the line cache 5 { prefetch 2 # } }",
        "the line a.test:53 { whoami }",
    ]
    assert len(re.findall("This takes out", site.up("--reset"))) == 9
    assert (site.mounted("plugins/hello.py"), site.answering()) == (None, [IMAGE] * 2)
    assert not [key for key in site.snapshot() if key[0] == "secrets" and "corepy" in key[2]]
