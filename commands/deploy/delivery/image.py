"""corepy's image, built from the installed package and named by its content."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from corepy import VERSION

from ...errors import CommandError
from ...terminal import say

BUILDER, BUILD_FLAGS = "COREPY_BUILDER", "COREPY_BUILD_FLAGS"
_BUILDERS = ("docker", "podman", "buildah")
_DISTRIBUTION = "corepy-dns"
_PACKAGES = ("corepy", "corepy_commands", "corepy_plugins", "corepy_pytest")
_PLUGIN_LAYER = b"""
USER root
COPY plugin-requirements.txt /opt/corepy/
RUN pip install --requirement /opt/corepy/plugin-requirements.txt && pip check
USER 65532:65532
"""


class Image:
    def __init__(self, requirements: list[str]) -> None:
        self.files = _build_context(requirements)
        try:
            self._flags = shlex.split(os.environ.get(BUILD_FLAGS, ""))
        except ValueError as error:
            raise CommandError(f"{BUILD_FLAGS}: {error}") from None
        digest = hashlib.sha256(repr((sorted(self.files.items()), self._flags)).encode())
        # podman and buildah would put localhost/ in front, so all three are given that name.
        self.name = f"localhost/corepy:{digest.hexdigest()[:16]}"

    def build(self) -> str:
        """Build it, unless the builder has it already. Return the builder's name."""
        builder = _find_builder()
        inspect = ["inspect", "--type", "image"] if builder == "buildah" else ["image", "inspect"]
        if _succeeds([builder, *inspect, self.name]):
            return builder
        say(f"Building {self.name} with {builder}. The first build takes a few minutes.")
        with tempfile.TemporaryDirectory() as folder:
            for name, data in self.files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                path.chmod(0o644)  # whatever the umask, the image's user must read it
            verb = "bud" if builder == "buildah" else "build"
            run_shown([builder, verb, "--tag", self.name, *self._flags, folder])
        return builder

    def save(self, builder: str, archive: Path) -> None:
        if builder == "buildah":
            run_shown([builder, "push", "-q", self.name, f"docker-archive:{archive}:{self.name}"])
        else:
            run_shown([builder, "save", "--output", str(archive), self.name])


def run_shown(command: list[str], variables: dict[str, str] | None = None) -> None:
    """Run a program, and show its output as it comes."""
    with subprocess.Popen(
        command,
        env=os.environ | (variables or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            say(f"  | {line.rstrip()}")
    if process.returncode:
        raise CommandError(
            f"{shlex.join(command)} exited with {process.returncode}; its output is above. "
            "The cluster's DNS was not changed"
        )


def _succeeds(command: list[str]) -> bool:
    try:
        return not subprocess.run(command, input=b"", capture_output=True, timeout=60).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False


def _find_builder() -> str:
    chosen = os.environ.get(BUILDER)
    if chosen and chosen not in _BUILDERS:
        raise CommandError(f"{BUILDER} is {chosen!r}; set it to one of: {', '.join(_BUILDERS)}")
    names = [chosen] if chosen else _BUILDERS
    installed = list(filter(shutil.which, names))
    for name in installed:
        if _succeeds([name, "info"]):
            return name
    if installed:
        cause = f"{installed[0]} is installed, but `{installed[0]} info` fails; start its engine"
    else:
        cause = f"there is nothing to build the image with; install {' or '.join(names)}"
    raise CommandError(f"{cause}, or give --image")


def _build_context(requirements: list[str]) -> dict[str, bytes]:
    files = {}
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for path in root.rglob("*"):
            inner = path.relative_to(root)
            litter = any(part[0] == "." or part == "__pycache__" for part in inner.parts)
            if path.is_file() and not litter:
                files[f"{package}/{inner}"] = path.read_bytes()
    packages = sorted({str(Path(name).parent).replace("/", ".") for name in files})
    files["pyproject.toml"] = _project(packages).encode()
    for name in ("Dockerfile", "requirements.lock"):
        files[name] = files[f"corepy_commands/deploy/{name}"]
    if requirements:
        files["Dockerfile"] += _PLUGIN_LAYER
        files["plugin-requirements.txt"] = "".join(f"{line}\n" for line in requirements).encode()
    return files


def _project(packages: list[str]) -> str:
    """An installed package has no pyproject.toml, but its metadata says the same."""
    installed = distribution(_DISTRIBUTION)
    needs = [need for need in installed.requires or () if "extra ==" not in need]
    tables: dict[str, dict[str, object]] = defaultdict(dict)
    tables["build-system"] = {
        "requires": ["setuptools>=77"],
        "build-backend": "setuptools.build_meta",
    }
    tables["project"] = {"name": _DISTRIBUTION, "version": VERSION, "dependencies": needs}
    tables["tool.setuptools"] = {"packages": packages}
    tables["tool.setuptools.package-data"] = {"*": ["*"]}
    for point in installed.entry_points:
        table = "scripts" if point.group == "console_scripts" else f'entry-points."{point.group}"'
        tables[f"project.{table}"][point.name] = point.value
    return "".join(
        f"[{title}]\n" + "".join(f"{json.dumps(k)} = {json.dumps(v)}\n" for k, v in table.items())
        for title, table in tables.items()
    )
