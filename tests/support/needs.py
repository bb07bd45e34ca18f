"""Skip a test, with the reason, when this machine lacks something that it needs."""

import functools
import os
import shutil
import subprocess

import pytest

CONTROL_PLANE = ("etcd", "kube-apiserver", "openssl")
LAB = (*CONTROL_PLANE, "namespaces", "ip", "nsenter")


def needs(*things):
    """A mark for a test or module. THINGS are programs on PATH, "root" or "namespaces"."""
    return pytest.mark.needs(*things)


def require(*things):
    """Like `needs`, for use inside a fixture."""
    if missing := [thing for thing in things if not _has(thing)]:
        pytest.skip(f"needs {', '.join(missing)}: see tests/README.md")


@functools.cache
def _has(thing):
    if thing == "root":
        return os.geteuid() == 0
    if thing == "namespaces":
        command = ["unshare", "-nm" if _has("root") else "-rnm", "true"]
        return _has("unshare") and subprocess.run(command, capture_output=True).returncode == 0
    return shutil.which(thing) is not None
