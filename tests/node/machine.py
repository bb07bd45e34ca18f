"""Start and stop the node: lab/node.sh, in namespaces and cgroups of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from tests.image.building import CACHE
from tests.node.images import IMAGES, LAB

STATE = CACHE / "state"
LIFETIME = 7200
"""Seconds after which a node that nobody stopped ends by itself."""
CGROUPS = Path("/sys/fs/cgroup")
HIERARCHIES = ["cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids"]


def start():
    shutil.rmtree(STATE, ignore_errors=True)
    (STATE / "log").mkdir(parents=True)
    _make_cgroups()
    enter = 'while read -r group; do echo $$ > "$group/cgroup.procs"; done < cgroups; exec "$@"'
    unshare = "unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc"
    variables = {"STATE": STATE, "IMAGES": IMAGES, "LIFETIME": LIFETIME, "HOME": "/root"}
    shutil.copy(LAB / "node.sh", STATE)  # bash reads as it goes, and the checkout may change
    with (STATE / "log/node.log").open("w") as log:
        process = subprocess.Popen(
            ["bash", "-ec", enter, "-", *unshare.split(), "bash", STATE / "node.sh"],
            env={"PATH": os.environ["PATH"]} | {k: str(v) for k, v in variables.items()},
            cwd=STATE,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (STATE / "unshare.pid").write_text(str(process.pid))
    deadline = time.monotonic() + 600
    while not (STATE / "ready").exists():
        alive = process.poll() is None and not (STATE / "failed").exists()
        assert alive and time.monotonic() < deadline, (
            f"the node did not start; see {STATE}/log\n{(STATE / 'log/node.log').read_text()}"
        )
        time.sleep(0.5)


def _make_cgroups():
    """One child of our own cgroup in each hierarchy. The node sees it as its root."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")}
    folders = {name: name for name in HIERARCHIES} | {"name=systemd": "systemd", "": "unified"}
    for name, folder in folders.items():
        parent = CGROUPS / folder / own.get(name, "").lstrip("/")
        if name not in own or not parent.is_dir():
            continue
        child = parent / f"corepy-node-{os.getpid()}"
        with (STATE / "cgroups").open("a") as made:
            print(child, file=made)
        child.mkdir()
        for file in ("cpuset.cpus", "cpuset.mems") if name == "cpuset" else ():
            (child / file).write_text((parent / file).read_text())


def first_process():
    """The id of the node's PID 1, or None if no node runs."""
    with contextlib.suppress(OSError, ValueError):
        parent = int((STATE / "unshare.pid").read_text())
        if str(STATE / "node.sh") in Path(f"/proc/{parent}/cmdline").read_text():
            return int(subprocess.run(["pgrep", "-P", str(parent)], capture_output=True).stdout)
    return None


def is_reusable():
    ready = STATE / "ready"
    young = ready.exists() and time.time() - ready.stat().st_mtime < LIFETIME / 2
    return young and first_process() is not None


def stop():
    """End PID 1, which takes the processes, mounts and links with it. The logs stay."""
    if pid := first_process():
        os.kill(pid, signal.SIGKILL)
    made = STATE / "cgroups"
    deadline = time.monotonic() + 60
    for group in made.read_text().splitlines() if made.exists() else []:
        while Path(group).exists():
            assert time.monotonic() < deadline, f"{group} still has processes"
            try:
                for folder, _, _ in os.walk(group, topdown=False):
                    Path(folder).rmdir()
            except OSError:
                time.sleep(0.2)
    for name in ("unshare.pid", "cgroups", "ready"):
        (STATE / name).unlink(missing_ok=True)
    for name in ("containerd", "etcd"):
        shutil.rmtree(STATE / name, ignore_errors=True)
