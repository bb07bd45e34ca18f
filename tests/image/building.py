"""Build the Dockerfile with no Docker engine and no image registry.

The base comes from mmdebstrap and the wheels from pip, each with this machine's own settings. The
build itself then needs no network.
"""

import contextlib
import fcntl
import hashlib
import json
import platform
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[2]
CACHE = Path(tempfile.gettempdir(), "corepy-node")
"""Downloads and images that all checkouts share. Delete it to have them made again."""
CACHE.mkdir(exist_ok=True)
APT_SETTINGS = ["http", "https", "Check-Date", "Check-Valid-Until"]


@dataclass
class Image:
    root: Path
    config: dict


def run(*command, **how):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **how)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


def debian_mirror(suite):
    columns = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", columns)
    rows = (line.split() for line in targets.splitlines())
    return next(row[2] for row in rows if row[:2] == [suite, "main"])


@contextlib.contextmanager
def locked(name):
    """Hold a lock that all test runs on this machine share."""
    with (CACHE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def debian_archive(name, packages, *options):
    """The files of a Debian system with these packages. Kept between runs."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    archive = CACHE / f"{name}-{suite}.tar"
    with locked(name):
        if archive.exists():
            return archive
        settings = run("apt-config", "dump", "--no-empty", *(f"Acquire::{s}" for s in APT_SETTINGS))
        unfinished = CACHE / f"{name}-unfinished.tar"
        run(
            "mmdebstrap",
            "--variant=essential",
            f"--include={packages}",
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            *(f"--aptopt={line}" for line in settings.splitlines()),
            *options,
            suite,
            unfinished,
            debian_mirror(suite),
        )
        return unfinished.rename(archive)


def base_archive():
    """Python with no bytecode, like the official image. Its pip looks only in /wheels."""
    pip = r"[global]\nno-index = true\nfind-links = /wheels\n"
    return debian_archive(
        "base",
        "python3,python3-venv",
        '--customize-hook=find "$1/usr" -name "*.pyc" -delete',
        f'--customize-hook=printf "{pip}" > "$1/etc/pip.conf"',
    )


def base_python():
    with tarfile.open(base_archive()) as base:
        return base.getmember("./usr/bin/python3").linkname.removeprefix("python")


def locked_wheels(*more, python=None):
    """A folder with what a pod needs, by default for the base's Python. Kept between runs."""
    python = python or base_python()
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    pins = (PROJECT / "requirements.lock").read_text().split()
    wanted = [*pins, *project["build-system"]["requires"], *more]
    folder = CACHE / "wheels"
    done = folder / hashlib.sha256(repr((python, wanted)).encode()).hexdigest()
    with locked("wheels"):
        if not done.exists():
            options = ["--dest", folder, "--no-deps", "--only-binary", ":all:"]
            run(
                sys.executable,
                "-m",
                "pip",
                "download",
                *options,
                "--python-version",
                python,
                *wanted,
            )
            done.touch()
    return folder


class Builder:
    """buildah with a store of its own, in memory: vfs copies every file for each layer."""

    def __init__(self, folder, wheels):
        self.folder = folder
        self.wheels = wheels
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)

    def buildah(self, *words):
        store = ["--root", self.folder / "store", "--runroot", self.folder / "run"]
        return run("buildah", "--storage-driver", "vfs", *store, *words)

    def import_base(self, archive, name):
        container = self.buildah("from", "scratch")
        self.buildah("add", container, archive, "/")
        self.buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", container)
        self.buildah("commit", "--rm", container, name)

    def build(self, context, name, *options):
        self.buildah(
            *("bud", "--isolation", "chroot", "--pull-never", "--tag", name),
            *("--volume", f"{self.wheels}:/wheels:ro", *options, context),
        )
        root = self.buildah("mount", self.buildah("from", "--pull-never", name))
        described = json.loads(self.buildah("inspect", "--type", "image", name))
        return Image(Path(root), described["OCIv1"]["config"])

    def remove(self):
        run("umount", "--lazy", self.folder)
