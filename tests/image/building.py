"""Build the Dockerfile with no Docker engine and no image registry.

The base comes from mmdebstrap and the wheels from pip, each with this machine's own settings. The
build itself then needs no network.
"""

import json
import platform
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[2]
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


def base_archive(cache):
    """Debian with Python and, like the official image, no bytecode. Kept between runs."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    archive = cache / f"{suite}.tar"
    if archive.exists():
        return archive
    settings = run("apt-config", "dump", "--no-empty", *(f"Acquire::{s}" for s in APT_SETTINGS))
    unfinished = cache / "unfinished.tar"
    run(
        "mmdebstrap",
        "--variant=essential",
        "--include=python3,python3-venv",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        *(f"--aptopt={line}" for line in settings.splitlines()),
        '--customize-hook=find "$1/usr" -name "*.pyc" -delete',
        suite,
        unfinished,
        debian_mirror(suite),
    )
    return unfinished.rename(archive)


def download_wheels(folder, *wanted):
    options = ["--dest", folder, "--no-deps", "--only-binary", ":all:"]
    run(sys.executable, "-m", "pip", "download", *options, *wanted)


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
        root = Path(self.buildah("mount", container))
        python = (root / "usr/bin/python3").readlink().name
        project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
        download_wheels(
            self.wheels,
            *("--python-version", python.removeprefix("python")),
            *("--requirement", PROJECT / "requirements.lock", *project["build-system"]["requires"]),
        )
        (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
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
