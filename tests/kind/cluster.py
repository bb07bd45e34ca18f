"""The running kind cluster, as tests use it. See README.md."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.image.building import PROJECT
from tests.support.server import eventually

LAB = Path(__file__).with_name("lab")
WORK = Path(tempfile.gettempdir(), "corepy-kind")
BIN = Path(sys.executable).parent
SYSTEM = "-n", "kube-system"
NODES = "kind-control-plane", "kind-worker", "kind-worker2"


def script(name, *words, check=True, input="", cwd=PROJECT, timeout=900):
    variables = {"WORK": str(WORK), "COREPY_BIN": str(BIN), "SRC": str(PROJECT)}
    command = [str(word) for word in (LAB / name, *words)]
    how = {"cwd": cwd, "input": input, "timeout": timeout, "env": os.environ | variables}
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert not (check and done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
    return done


class Kind:
    def __init__(self, variables):
        self._variables = [f"{name}={value}" for name, value in variables.items()]

    def run(self, *command, **how):
        """Run a command beside the engine, where a user would."""
        return script("in.sh", *command, **how)

    def create(self):
        with timed("kind create cluster"):
            self.run("kind", "create", "cluster", "--image=node:lab", f"--config={LAB}/three.yaml")
        for image in ("python", "client"):
            self.load(WORK / f"images/{image}.tar")
        self.kubectl("rollout", "status", *SYSTEM, "deployment/coredns", "--timeout=5m")
        self.kubectl("apply", "--filename", LAB / "prober.yaml")
        self.kubectl("rollout", "status", "daemonset/prober", "--timeout=5m")
        for node in NODES:
            self.wait_for_dns(node)

    def load(self, archive):
        self.run("kind", "load", "image-archive", archive)

    def kubectl(self, *words, **how):
        return self.run("kubectl", *words, **how).stdout.strip()

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def apply(self, *objects):
        """Each is a dict, or YAML text."""
        texts = [item if isinstance(item, str) else yaml.safe_dump(item) for item in objects]
        return self.kubectl("apply", "--filename=-", input="\n---\n".join(texts))

    def corepy(self, *words, **how):
        """Its PATH has only the Python environment: no docker, no kind and no kubectl."""
        return self.run("env", f"PATH={BIN}", *self._variables, "corepy", *words, **how)

    def up(self, *flags, **how):
        return self.corepy("up", "--yes", *flags, **how)

    def down(self, *flags):
        return self.corepy("down", "--yes", *flags)

    def pods(self, selector, namespace="default"):
        return self.get("pods", "-n", namespace, "--selector", selector)["items"]

    def prober(self, node):
        """The name of the pod on this node. It has dig, getent and python3."""
        pods = self.pods("app=prober")
        return next(pod["metadata"]["name"] for pod in pods if pod["spec"]["nodeName"] == node)

    def exec(self, *command, node=NODES[0], **how):
        return self.kubectl("exec", self.prober(node), "--", *command, **how)

    def lookup(self, name, node=NODES[0]):
        return self.exec("dig", "+short", name, node=node)

    def lookups(self, node, since):
        """When each of the prober's began, how long it took, and `ok` or its error."""
        age = f"--since={time.time() - since + 5:.0f}s"
        rows = map(
            str.split, self.kubectl("logs", self.prober(node), age, check=False).splitlines()
        )
        return [(float(at), float(took), end) for at, took, end in rows if float(at) >= since]

    def wait_for_dns(self, node):
        """Until the prober's look-ups of a whole second have all worked."""

        def works():
            ends = [end for _, _, end in self.lookups(node, time.time() - 3)]
            return len(ends) > 20 and set(ends) == {"ok"}

        eventually(works, 180)

    @contextlib.contextmanager
    def losing_no_lookup(self, nodes=NODES):
        """Fail if a look-up fails on one of these nodes before the block and any old pod end."""
        began = time.time()
        yield
        eventually(lambda: "Terminating" not in self.kubectl("get", "pods", *SYSTEM), 90)
        ended = time.time()
        for node in nodes:
            # glibc gives a query up after two tries of 5 s.
            eventually(lambda node=node: self.lookups(node, ended + 11), 90)
            rows = [row for row in self.lookups(node, began) if row[0] <= ended]
            slow = [(round(at - began, 1), took) for at, took, _ in rows if took > 1]
            print(f"{node}: {len(rows)} look-ups; when the slow ones began, and took: {slow}")
            assert len(rows) > 10 * (ended - began)
            lost = [(round(at - began, 1), took, end) for at, took, end in rows if end != "ok"]
            assert not lost, f"{node}, in {ended - began:.0f} s: {lost}"


@contextlib.contextmanager
def timed(what):
    """For `pytest -s` or `-rP`. No test depends on a time."""
    began = time.monotonic()
    yield
    print(f"{what}: {time.monotonic() - began:.1f} s, at a load of {os.getloadavg()[0]:.1f}")
