"""The running node, as tests use it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.image.building import PROJECT
from tests.node import machine
from tests.node.images import LAB

API_ADDRESS = "10.96.0.1"
OURS = "made-by=tests"


@dataclass
class Lookups:
    """What the prober saw. It is filled in when the `with` block ends."""

    count: int = 0
    failed: tuple = ()
    slowest: float = 0


class Node:
    def __init__(self, variables):
        self._pid = machine.first_process()
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._variables = {"HOME": "/root", "LANG": "C.UTF-8", "PATH": path} | variables

    @contextlib.contextmanager
    def popen(self, *command, env=None, cwd=PROJECT, **how):
        """A process on the node. It is killed, with its children, when the block ends."""
        enter = f"nsenter --target {self._pid} --net --mount --pid --uts --ipc".split()
        words = [*enter, f"--wdns={cwd}", *map(str, command)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        variables = self._variables | (env or {})
        with subprocess.Popen(
            words, env=variables, text=True, start_new_session=True, **pipes | how
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command, input="", check=True, timeout=900, **how):
        """Run a command on the node. `corepy` and `python` are those of this environment."""
        with self.popen(*command, **how) as process:
            output, errors = process.communicate(input, timeout)
        assert not (check and process.returncode), f"{command}\n{output}\n{errors}"
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def kubectl(self, *words, **how):
        return self.run("kubectl", *words, **how).stdout.strip()

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def apply(self, *objects, namespace=None):
        """Each is a dict, or YAML text."""
        texts = [item if isinstance(item, str) else yaml.safe_dump(item) for item in objects]
        scope = ["--namespace", namespace] if namespace else []
        return self.kubectl("apply", *scope, "--filename=-", input="\n---\n".join(texts))

    def namespace(self):
        """The name of a new namespace, in which pods can be made at once."""
        name = f"test-{uuid.uuid4().hex[:6]}"
        metadata = {"name": name, "labels": dict([OURS.split("=")])}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.kubectl("wait", "-n", name, "--for=create", "serviceaccount/default", "--timeout=2m")
        return name

    def pod(self, name, namespace, *, labels=None, container=None, **spec):
        """Start a pod, and wait for it. It has dig, getent, musl-lookup, python3 and node."""
        box = {"name": "c", "image": "client:lab", "command": ["sleep", "7200"]} | (container or {})
        spec = {"containers": [box], "terminationGracePeriodSeconds": 0} | spec
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        self.kubectl("wait", "-n", namespace, "--for=condition=Ready", "pod", name, "--timeout=3m")

    def exec(self, pod, namespace, *command, **how):
        """What a command in a pod prints."""
        return self.kubectl("exec", "-n", namespace, pod, "--", *command, **how)

    def up(self, *flags, **how):
        """`corepy up --yes`, with nothing kept of the test before."""
        return self.run("corepy", "up", "--yes", "--reset", *flags, **how)

    def down(self, **how):
        return self.run("corepy", "down", "--yes", "--purge", **how)

    def write_corefile(self, text=None):
        """The cluster's. The default is kubeadm's, less what the lab's CoreDNS is too old for."""
        data = {"Corefile": text or (machine.STATE / "Corefile").read_text()}
        patch = json.dumps({"data": data})
        self.kubectl("patch", "-n", "kube-system", "configmap", "coredns", "--patch", patch)

    def reset(self):
        """Back to CoreDNS alone, without the namespaces that tests made."""
        self.kubectl("delete", "namespaces", "--selector", OURS, "--wait=false")
        if "corepy" in self.kubectl("get", "-n", "kube-system", "configmaps", "--output=name"):
            self.write_corefile()
            self.down()

    @contextlib.contextmanager
    def probing(self):
        """Look a Service up 20 times a second from a pod, until the block and old pods end."""
        namespace, seen = self.namespace(), Lookups()
        command = ["python3", "-c", (LAB / "prober.py").read_text()]
        self.pod("prober", namespace, container={"command": command})

        def log_reaching(moment):
            for _ in range(120):
                rows = [row.split() for row in self.kubectl("logs", *where).splitlines()]
                if rows and float(rows[-1][0]) > moment:
                    return rows
                time.sleep(1)
            raise AssertionError("the prober has stopped")

        where = "-n", namespace, "prober"
        log_reaching(0)
        yield seen
        for _ in range(60):
            if "Terminating" not in self.kubectl("get", "pods", "-n", "kube-system"):
                break
            time.sleep(1)
        rows = log_reaching(time.time() + 6)  # a lost query is sent again after 5 s
        self.kubectl("delete", "pod", *where, "--wait=false")
        seen.count, seen.slowest = len(rows), max(float(row[1]) for row in rows)
        seen.failed = tuple(" ".join(row) for row in rows if row[2] != API_ADDRESS)
