"""Rollouts under the real Deployment and ReplicaSet controllers."""

import signal
import subprocess

import pytest

from tests.install.distributions import k3s, kubeadm
from tests.install.site import EVERYTHING, IMAGE
from tests.support.needs import needs
from tests.support.server import COREPY, eventually

pytestmark = needs("kubeadm", "namespaces")


@pytest.fixture
def swap_cluster(controlled_cluster):
    return controlled_cluster


def images(site):
    pods = site.api.call("GET", "/api/v1/pods")["items"]
    return [pod["spec"]["containers"][0]["image"] for pod in pods]


def settled(site):
    eventually(lambda: site.deployment["status"].get("availableReplicas"), 60)
    return site.container["image"]


@pytest.mark.parametrize("distribution", [kubeadm, k3s])
def test_there_and_back(bare, distribution):
    bare.deploy(distribution())
    coredns = settled(bare)
    code, text = bare.run("install", "--image", IMAGE, "--yes", *EVERYTHING)
    assert (code, images(bare)) == (0, [IMAGE]), text
    assert "1 of 1 new pods, 0 old, 1 ready" in text
    code, text = bare.run("uninstall", "--yes")
    assert (code, set(images(bare))) == (0, {coredns}), text
    assert bare.snapshot() == bare.original


@pytest.mark.parametrize(
    ("image", "why"),
    [("corepy:absent", "kind load docker-image"), ("corepy:crashes", "back-off 10s")],
)
def test_a_failed_rollout_says_why_and_is_rolled_back(site, image, why):
    coredns = settled(site)
    code, text = site.run("install", "--image", image, "--yes", *EVERYTHING)
    assert (code, images(site).count(coredns)) == (1, 2), text
    # The Deployment's status can settle before its ReplicaSet has counted the failed pod.
    eventually(lambda: image not in images(site), 60)
    assert why in text
    assert "\x1b" not in text
    assert site.snapshot() == site.original


def test_a_rollout_that_stalls_is_rolled_back(site, monkeypatch):
    settled(site)
    monkeypatch.setenv("COREPY_ROLLOUT_TIMEOUT", "3s")
    code, text = site.run("install", "--image", "corepy:pending", "--yes")
    assert code == 1
    assert "no progress for 3 s" in text
    assert "Insufficient memory" in text
    assert site.snapshot() == site.original


def test_a_failed_second_install_goes_back_to_the_first(site):
    assert site.run("install", "--image", IMAGE, "--yes", *EVERYTHING).code == 0
    first = site.snapshot()
    assert site.run("install", "--image", "corepy:crashes", "--yes").code == 1
    assert (site.snapshot(), images(site)) == (first, [IMAGE])


def test_failing_pods_of_the_old_template_do_not_fail_the_rollout(site):
    site.install(image="corepy:crashes")
    eventually(lambda: "corepy:crashes" in images(site), 60)
    code, text = site.run("install", "--image", IMAGE, "--yes")
    assert code == 0, text


def test_the_deployments_own_deadline_counts_but_not_one_that_passed_earlier(site):
    assert site.run("install", "--image", IMAGE, "--yes").code == 0
    site.api.patch(site.deployment, {"spec": {"progressDeadlineSeconds": 2}})
    code, text = site.run("install", "--image", "corepy:pending", "--yes")
    assert code == 1
    assert "has timed out progressing" in text
    site.install(image="corepy:pending")
    eventually(lambda: "ProgressDeadlineExceeded" in str(site.deployment["status"]), 60)
    site.api.patch(site.deployment, {"spec": {"progressDeadlineSeconds": 600}})
    code, text = site.run("install", "--image", IMAGE, "--yes")
    assert code == 0, text


@pytest.fixture
def stalled(site):
    """A real install process, which waits for pods that never come."""
    flags = ["--kubeconfig", site.kubeconfig, "--image", "corepy:pending", "--yes", *EVERYTHING]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*COREPY, "install", *flags], **output) as process:
        try:
            eventually(lambda: "corepy:pending" in images(site), 60)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_uninstall_follows_an_install_that_was_ended_while_it_waited(site, stalled, how, code):
    stalled.send_signal(how)
    assert ("corepy uninstall puts" in stalled.communicate()[0]) == (how == signal.SIGINT)
    assert stalled.returncode == code
    assert site.run("uninstall", "--yes").code == 0
    assert site.snapshot() == site.original


def test_it_notices_when_the_distribution_puts_coredns_back(site, stalled):
    site.api.patch(site.objects["Deployment"])
    assert "something else changed the image" in stalled.communicate()[0]
    assert stalled.returncode == 1
    assert site.snapshot() == site.original
