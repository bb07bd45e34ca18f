"""Kustomize folders and Helm charts, which their own programs turn into manifests.

A marker is the file that makes a folder one of these: a kustomization or a Chart.yaml.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from corepy import ConfigError, decode_text, read_text, run_at_once

from ..model import Object, Pod, Service, Workload
from ..model.tree import Malformed
from .decode import Losses
from .derive import derive
from .files import MAX_FILES, find_manifests, is_folder, read_file, read_objects
from .parse import parse

_SECONDS = 120
CHART = "Chart.yaml"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_MARKERS = (*_KUSTOMIZATIONS, CHART)
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
"""A kustomization's lists of files that may name further files."""


def rendered_parts(name: str, namespace: str) -> tuple[list[str], list[Path]]:
    """The texts that a path renders to, and the paths to read as they are. Raises ConfigError."""
    markers, files = find_parts(Path(name))
    if not markers:
        return [], [Path(name)]
    return [text for _, text, _ in render_all(markers, namespace, Losses())], files


def find_sources(path: Path) -> Iterator[Path]:
    """The markers at or below a path, and the manifest files outside their folders."""
    return find_manifests(path, _marker_in)


def is_marker(path: Path) -> bool:
    """For what `find_sources` gives. A Chart.yaml with no templates is a file like any other."""
    if path.name == CHART:
        return any(is_folder(path.parent / name) for name in ("templates", "charts"))
    return path.name in _KUSTOMIZATIONS


def find_parts(path: Path) -> tuple[list[Path], list[Path]]:
    """What to render, and the manifest files outside it."""
    found = list(find_sources(path))
    return outermost([*filter(is_marker, found)]), [x for x in found if not is_marker(x)]


def render_all(
    markers: list[Path], namespace: str, losses: Losses
) -> Iterator[tuple[Path, str, list[Object]]]:
    makers: dict[tuple[str, str], Path] = {}
    for marker in markers:
        text = render(marker, namespace)
        made = run_at_once(read_objects(text, title_of(marker), losses))
        refuse_variants(made, marker.parent, makers)
        yield marker, text, made


def check_manifests(paths: list[Path], namespace: str) -> list[ConfigError]:
    """The objects that the server would leave out. Raises the ConfigError that would end it."""
    found, losses = [source for path in paths for source in find_sources(path)], Losses()
    files = (path for path in found if not is_marker(path))
    items = [item for path in files for item in run_at_once(read_file(path, losses))]
    for _, _, made in render_all(outermost([*filter(is_marker, found)]), namespace, losses):
        items += made
    run_at_once(derive(items, namespace))
    return losses.objects


def title_of(marker: Path, values: Path | None = None) -> str:
    how = f" with {values.relative_to(marker.parent)}" if values else ""
    return f"{marker.parent} (rendered{how})"


def _marker_in(folders: list[str], files: list[str]) -> str | None:
    marker = next((name for name in _MARKERS if name in files), None)
    return None if marker == CHART and {"templates", "charts"}.isdisjoint(folders) else marker


def inputs_of(marker: Path) -> set[Path]:
    """The paths whose edit, or whose coming, may change what a marker renders to.

    Any text in a kustomization is taken for a path, so no list of its fields can go out of date.
    """
    inputs, waiting = {marker}, [(marker, marker.parent)]
    while waiting and len(inputs) < MAX_FILES:
        file, folder = waiting.pop()
        if file.name == CHART:
            walk = (Path(top, name) for top, names in _visible_files(folder) for name in names)
            inputs.update(islice(walk, MAX_FILES))
            continue
        documents = _documents_of(file)
        plugins = set(_texts([x.get(key) for x in documents for key in _PLUGIN_FIELDS]))
        for text in _texts(documents):
            path = Path(os.path.realpath(folder), text.rpartition("=")[2])  # as in KEY=FILE
            if is_folder(path):
                found = {Path(os.path.realpath(path), name) for name in _MARKERS} - inputs
                waiting += ((x, x.parent) for x in found if os.path.isfile(x))  # noqa: PTH113
                inputs |= found
            elif path not in inputs:
                waiting += [(path, folder)] if text in plugins else []
                inputs.add(path)
    return inputs


def _visible_files(top: Path) -> Iterator[tuple[str, list[str]]]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield folder, [name for name in files if name == ".helmignore" or name[0] != "."]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and 0 < len(value) < 1024 and value.isprintable():
        yield value


def outermost(markers: list[Path]) -> list[Path]:
    """Without the bases, components and charts that are only parts of the others."""
    if len(markers) < 2:
        return markers
    parts: set[str] = set()
    for marker in markers:
        fields, folder = next(iter(_documents_of(marker)), {}), marker.parent
        if fields.get("kind") == "Component" or fields.get("type") == "library":
            parts.add(os.path.realpath(folder))
        for key in ("resources", "bases", "components"):
            if isinstance(used := fields.get(key), list):
                parts.update(os.path.realpath(folder / str(x)) for x in used)
    return [x for x in markers if os.path.realpath(x.parent) not in parts] or markers


def _documents_of(file: Path) -> list[dict[str, Any]]:
    with suppress(OSError, Malformed, ConfigError):  # The program that renders says what is wrong.
        return [x for found in parse(read_text(file)) for x in found or () if isinstance(x, dict)]
    return []


def refuse_variants(made: list[Object], folder: Path, makers: dict[tuple[str, str], Path]) -> None:
    """Two overlays of one base are never applied together, and their mixture would mislead."""
    for item in made:
        counts = isinstance(item, Service | Workload | Pod)
        if counts and (other := makers.setdefault((item.kind, item.key), folder)) != folder:
            cause = f"it makes the {item.kind} {item.name}, and so does {other}"
            raise ConfigError(str(folder), 0, cause, "name only one of them")


def render(marker: Path, namespace: str, values: Path | None = None) -> str:
    """`values` is a file for a chart."""
    command = _command(marker, namespace) + ([f"--values={values}"] if values else [])
    with _running(command, marker):
        ran = subprocess.run(
            [*command, marker.parent.absolute()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    return _output(command, marker, ran.returncode, ran.stdout, ran.stderr)


async def render_async(marker: Path, namespace: str) -> str:
    """For the server, which answers meanwhile, and must not wait for the program to exit."""
    command, pipe = _command(marker, namespace), subprocess.PIPE
    with _running(command, marker):
        process = await asyncio.create_subprocess_exec(
            *command, marker.parent.absolute(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), _SECONDS)
        finally:
            if process.returncode is None:
                process.kill()
    return _output(command, marker, process.returncode, stdout, stderr)


def _command(marker: Path, namespace: str) -> list[str]:
    if marker.name == CHART:
        what, commands = "a Helm chart", [["helm", "template", "--namespace", namespace]]
    else:
        what, commands = "a Kustomize folder", [["kustomize", "build"], ["kubectl", "kustomize"]]
    if command := next((x for x in commands if shutil.which(x[0])), None):
        return command
    programs = " or ".join(x[0] for x in commands)
    cause = f"it is {what}, which must be rendered, and there is no {programs} on PATH"
    fix = f"install {programs}, or name the rendered file"
    raise ConfigError(str(marker.parent), 0, cause, fix)


@contextmanager
def _running(command: list[str], marker: Path) -> Iterator[None]:
    folder = str(marker.parent)
    try:
        yield
    except (subprocess.TimeoutExpired, TimeoutError):
        cause = f"`{' '.join(command)} {folder}` took over {_SECONDS} s"
        raise ConfigError(folder, 0, cause) from None
    except OSError as error:
        raise ConfigError(folder, 0, f"cannot run {command[0]}: {error.strerror}") from None


def _output(command: list[str], marker: Path, code: int | None, out: bytes, err: bytes) -> str:
    folder = str(marker.parent)
    if code:
        cause = f"`{' '.join(command)} {folder}` failed{_complaint(err)}"
        fix = "render it yourself, with the flags that it needs, and name the result"
        raise ConfigError(folder, 0, cause, fix)
    return decode_text(out, folder)


def _complaint(stderr: bytes) -> str:
    """What the program said, unless it may quote a Secret, as these programs do."""
    text = stderr.decode(errors="replace")
    start = re.search(r'(?i:error: )|(?<="command failed" err=)', text)
    said = " ".join(text[start.start() if start else 0 :].split())
    said = said.partition(" Use --debug flag")[0]
    # A template may be called secret.yaml, and its author may ask for a value called secretKey.
    by_author = re.search(r"execution error at \(|nil pointer evaluating|not defined$", said)
    if not by_author and re.search("secret", re.sub(r"\S*/\S+", "", said), re.IGNORECASE):
        return ", and its message is not shown, for it may quote a Secret"
    return f": {said[:500]}" if said else ""
