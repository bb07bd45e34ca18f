"""A client for every DNS pod of a cluster, through kubectl port-forward."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .client import ControlClient
from .endpoint import ControlError

_FORWARDING = re.compile(r"Forwarding from (127\.0\.0\.1:\d+) ")


@contextmanager
def connect_to_cluster(
    *,
    namespace: str = "kube-system",
    selector: str = "k8s-app=kube-dns",
    port: int = 8153,
    token: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    kubectl: str | Path = "kubectl",
    timeout: float = 30,
) -> Iterator[ControlClient]:
    """Reach the pods that run now. `port` is the one that `control` has inside them."""
    if not shutil.which(kubectl):
        raise ControlError(f"{kubectl} is not on PATH; install it, or pass kubectl=PATH")
    flags = {"namespace": namespace, "kubeconfig": kubeconfig, "context": context}
    command = [str(kubectl), *(f"--{flag}={value}" for flag, value in flags.items() if value)]
    pods = _running_pods(command, selector, timeout)
    if not pods:
        raise ControlError(f"no pod with the labels {selector} runs in the namespace {namespace}")
    with ExitStack() as forwards:
        folder = Path(forwards.enter_context(tempfile.TemporaryDirectory()))
        processes = {
            pod: forwards.enter_context(_forwarding(command, pod, port, folder / pod))
            for pod in pods
        }
        deadline = time.monotonic() + timeout
        addresses = {pod: _address(processes[pod], folder / pod, deadline) for pod in pods}
        yield ControlClient(addresses, token=token, timeout=timeout)


def _running_pods(command: list[str], selector: str, timeout: float) -> list[str]:
    listing = [*command, "get", "pods", f"--selector={selector}", "--output=json"]
    try:
        done = subprocess.run(listing, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise ControlError(f"kubectl did not list the pods within {timeout:g} s") from None
    if done.returncode:
        raise ControlError(f"kubectl cannot list the pods: {done.stderr.strip()[-1000:]}")
    return [
        pod["metadata"]["name"]
        for pod in json.loads(done.stdout)["items"]
        if pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
    ]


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
