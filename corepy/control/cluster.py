"""A client for every DNS pod of a cluster, through kubectl port-forward."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .client import ControlClient
from .endpoint import ControlError
from .kubectl import Kubectl

CONTROL_PORT = 8153
_SELECTORS = ("corepy.test/server", "k8s-app=kube-dns")
"""corepy's own label comes first, because CoreDNS's pods may run beside its own."""
_FORWARDING = re.compile(r"Forwarding from (127\.0\.0\.1:\d+) ")


@contextmanager
def connect_to_cluster(
    *,
    namespace: str = "kube-system",
    selector: str | None = None,
    port: int = CONTROL_PORT,
    token: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    kubectl: str | Path = "kubectl",
    timeout: float = 30,
) -> Iterator[ControlClient]:
    """Reach the pods that run now. `port` is the one that `control` has inside them."""
    program = Kubectl(kubeconfig, context, kubectl, timeout)
    pods = dns_pods(program, namespace, selector)
    with connect_to_pods(program, namespace, pods, port, token) as client:
        yield client


def dns_pods(kubectl: Kubectl, namespace: str, selector: str | None = None) -> list[str]:
    for labels in [selector] if selector else _SELECTORS:
        listing = ["get", "pods", f"--namespace={namespace}", f"--selector={labels}"]
        if pods := [pod for pod in kubectl.items("list the pods", *listing) if _serves(pod)]:
            return [pod["metadata"]["name"] for pod in pods]
    raise ControlError(f"no pod with the labels {labels} runs in the namespace {namespace}")


def _serves(pod: dict[str, Any]) -> bool:
    conditions = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
    running = pod["status"].get("phase") == "Running" and conditions.get("Ready") != "False"
    return running and "deletionTimestamp" not in pod["metadata"]


@contextmanager
def connect_to_pods(
    kubectl: Kubectl, namespace: str, pods: list[str], port: int, token: str | None
) -> Iterator[ControlClient]:
    command = [*kubectl.command, f"--namespace={namespace}"]
    with ExitStack() as forwards:
        folder = Path(forwards.enter_context(tempfile.TemporaryDirectory()))
        processes = {
            pod: forwards.enter_context(_forwarding(command, pod, port, folder / pod))
            for pod in pods
        }
        deadline = time.monotonic() + kubectl.timeout
        addresses = {pod: _address(processes[pod], folder / pod, deadline) for pod in pods}
        for pod, address in addresses.items():
            _check_control(
                ControlClient({pod: address}, token=token, timeout=kubectl.timeout), pod, port
            )
        yield ControlClient(addresses, token=token, timeout=kubectl.timeout)


def _check_control(client: ControlClient, pod: str, port: int) -> None:
    """kubectl forwards any port, and learns that it is closed only when it is used."""
    try:
        client.faults()
    except ControlError as error:
        if error.status:
            raise
        cause = f"the pod {pod} has no control API on port {port}"
        raise ControlError(f"{cause}; run corepy up, or add control to corepy's Corefile") from None


@contextmanager
def _forwarding(
    command: list[str], pod: str, port: int, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    forward = [*command, "port-forward", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
    # A file, for kubectl prints a line at each connection and would stall on a full pipe.
    with log.open("wb") as output:
        process = subprocess.Popen(forward, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _address(process: subprocess.Popen[bytes], log: Path, deadline: float) -> str:
    while True:
        gave_up = process.poll() is not None or time.monotonic() > deadline
        output = log.read_text(errors="replace")
        if found := _FORWARDING.search(output):
            return found[1]
        if gave_up:
            cause = output.strip()[-1000:] or "it printed nothing"
            raise ControlError(f"kubectl cannot forward a port to {log.name}: {cause}")
        time.sleep(0.02)
