"""Gather wheels on this machine, through pip or uv and their own settings, and cache them."""

import asyncio
import hashlib
import io
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ... import terminal
from ...errors import CommandError
from .own import INFO, WHEEL, applying, archive, files_in, metadata_files

LOCK = Path(__file__).with_name("requirements.lock")
_GLIBC = 36
"""The minor version in Debian 12, which the oldest official images still in use have."""
_PIP_SETTINGS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS")
_UV_SETTINGS = re.compile(r"UV_(.*INDEX.*|FIND_LINKS|OFFLINE|CONFIG_FILE)")
_NO_WHEEL = re.compile(r"No matching distribution found for (\S+)")


class Target(NamedTuple):
    python: str
    machine: str

    def __str__(self) -> str:
        return f"Python {self.python} on {self.machine}"

    @property
    def environment(self) -> dict[str, str]:
        """The values of the markers in a pod."""
        system = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
        python = {"implementation_name": "cpython", "platform_python_implementation": "CPython"}
        version = {"python_version": self.python, "python_full_version": f"{self.python}.0"}
        return system | python | version | {"platform_machine": self.machine}


async def gather(requirements: Collection[str], target: Target | None) -> bytes:
    """A zip file of the wheels, with their dependencies. With no target, for this machine."""
    here = default_environment()
    about = sorted(requirements), target or here, LOCK.read_text()
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "corepy", "wheels")
    cached = home / f"1-{_digest(repr(about).encode())[:32].decode()}"
    if not any("file:" in text for text in requirements):  # such a wheel may be built again
        with suppress(OSError):
            digest, _, data = cached.read_bytes().partition(b"\n")
            if digest == _digest(data):
                return data
    with terminal.progress(f"Gathering wheels for {target or 'the check on this machine'}"):
        data = archive(await _resolve(list(requirements), target), zipfile.ZIP_STORED)
    with suppress(OSError):  # a home that cannot be written only costs time
        home.mkdir(parents=True, exist_ok=True)
        unfinished = cached.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(_digest(data) + b"\n" + data)
        unfinished.replace(cached)
    return data


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def wheels_in(bundle: bytes) -> dict[str, zipfile.ZipFile]:
    outer = zipfile.ZipFile(io.BytesIO(bundle))
    return {name: zipfile.ZipFile(io.BytesIO(outer.read(name))) for name in outer.namelist()}


async def _resolve(requirements: list[str], target: Target | None) -> dict[str, bytes]:
    try:
        wheels = await _fetch(requirements, target, locked=True)
    except CommandError:  # A plugin, an index or an older Python may need other versions.
        wheels = await _fetch(requirements, target, locked=False)
    if target and (more := _left_out(wheels, requirements, target) - set(requirements)):
        return await _resolve([*requirements, *sorted(more)], target)
    return wheels


def _left_out(wheels: dict[str, bytes], requirements: list[str], target: Target) -> set[str]:
    """pip reads a wheel's markers for this machine, whatever platform it is asked for."""
    needs: dict[str, list[str]] = {}
    for data in wheels.values():
        for folder in zipfile.Path(io.BytesIO(data)).iterdir():
            if folder.name.endswith(".dist-info"):
                found = PathDistribution(folder)
                needs[canonicalize_name(found.name)] = found.requires or []
    missing, seen, waiting = set(), set(), list(map(Requirement, requirements))
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        if name not in needs and name != "corepy-dns":
            missing.add(str(need))
        elif (key := (name, frozenset(need.extras))) not in seen:
            seen.add(key)
            further = (applying(x, need.extras, target.environment) for x in needs.get(name, ()))
            waiting += filter(None, further)
    return missing


async def _fetch(requirements: list[str], target: Target | None, locked: bool) -> dict[str, bytes]:
    tool, program = _installer()
    with tempfile.TemporaryDirectory() as scratch:
        # It stands for corepy, so that no package's need of corepy-dns is asked of an index.
        stand_in, folder = Path(scratch, WHEEL), Path(scratch, "wheels")
        stand_in.write_bytes(archive(metadata_files(requirements)))
        flags = _uv_flags(folder, target) if tool == "uv" else _pip_flags(folder, target)
        pins = ["--constraint", str(shutil.copy(LOCK, scratch))] if locked else []
        status, output = await _run([*program, *flags, "--only-binary=:all:", *pins, str(stand_in)])
        if status:
            lacking = _NO_WHEEL.search(output)
            what = f"no wheel of {lacking[1]}" if lacking else "no set of wheels"
            lines = [line for line in output.splitlines() if line.strip()][-8:]
            raise CommandError(
                f"{tool} found {what} for {target or 'this machine'}; check {tool}'s index, or "
                "give --image with the packages in it\n" + "\n".join(f"  | {x}" for x in lines)
            )
        files = files_in(folder)
    if tool == "pip":
        return {name: data for name, data in files.items() if name != WHEEL}
    # uv cannot download without unpacking.
    litter = (f"{INFO}/", "bin/", ".lock")
    return {"packages.whl": archive({k: v for k, v in files.items() if not k.startswith(litter)})}


def _installer() -> tuple[str, list[str]]:
    """The one whose variables are set. Else corepy's own pip, uv, or any pip."""
    found = [("pip", [sys.executable, "-m", "pip"])] if find_spec("pip") else []
    found += [(name[:3], [path]) for name in ("uv", "pip3") if (path := shutil.which(name))]
    configured = {
        "pip": any(map(os.environ.get, _PIP_SETTINGS)),
        "uv": any(map(_UV_SETTINGS.fullmatch, os.environ)),
    }
    if not found:
        raise CommandError("gathering wheels takes pip or uv; put one on PATH, or give --image")
    tool, program = max(found, key=lambda pair: configured[pair[0]])
    if not configured[tool] and any(configured.values()):
        terminal.warn(
            f"{tool} gathers the wheels, and reads only its own {tool.upper()}_ variables"
        )
    return tool, program


def _pip_flags(folder: Path, target: Target | None) -> list[str]:
    flags = ["download", "--quiet", "--no-input", "--disable-pip-version-check", f"--dest={folder}"]
    if target:
        tags = [*(f"manylinux_2_{minor}" for minor in range(_GLIBC, 4, -1)), "manylinux2014"]
        flags += [f"--platform={tag}_{target.machine}" for tag in tags]
        flags += ["--implementation=cp", f"--python-version={target.python}"]
    return flags


def _uv_flags(folder: Path, target: Target | None) -> list[str]:
    flags = ["pip", "install", "--quiet", f"--python={sys.executable}", f"--target={folder}"]
    if target:
        flags += [f"--python-platform={target.machine}-manylinux_2_{_GLIBC}"]
        flags += [f"--python-version={target.python}"]
    return flags


async def _run(command: list[str]) -> tuple[int | None, str]:
    pipes = asyncio.subprocess
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=pipes.STDOUT
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return process.returncode, output.decode(errors="replace")
