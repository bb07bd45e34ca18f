"""Kustomize folders and Helm charts, which their own programs turn into manifests.

A marker is the file that makes a folder one of these: a kustomization or a Chart.yaml.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from corepy import ConfigError, decode_text, read_text, run_at_once

from ..model import Object, Pod, Service, Workload
from ..model.tree import Malformed
from .files import find_manifests, is_folder, read_objects
from .parse import parse

_SECONDS = 120
_CHART = "Chart.yaml"
_MARKERS = ("kustomization.yaml", "kustomization.yml", "Kustomization", _CHART)


def rendered_parts(name: str, namespace: str) -> tuple[list[str], list[Path]]:
    """The texts that a path renders to, and the paths to read as they are. Raises ConfigError."""
    if not any(_markers_in(Path(name))):
        return [], [Path(name)]
    markers, files = find_parts(Path(name))
    return [text for _, text, _ in render_all(markers, namespace)], files


def find_parts(path: Path) -> tuple[list[Path], list[Path]]:
    """What to render, and the manifest files outside it."""
    markers = list(_markers_in(path))
    folders = {marker.parent for marker in markers}
    return _outermost(markers), [x for x in find_manifests([path]) if folders.isdisjoint(x.parents)]


def render_all(markers: list[Path], namespace: str) -> Iterator[tuple[Path, str, list[Object]]]:
    makers: dict[tuple[str, str], Path] = {}
    for marker in markers:
        text = render(marker, namespace)
        made = run_at_once(read_objects(text, title_of(marker)))
        refuse_variants(made, marker.parent, makers)
        yield marker, text, made


def title_of(marker: Path) -> str:
    return f"{marker.parent} (rendered)"


def _markers_in(path: Path) -> Iterator[Path]:
    """The kustomization or Chart.yaml of each folder that has one, and of none inside it."""
    if not is_folder(path):
        yield from [path] if path.name in _MARKERS and os.path.isfile(path) else ()  # noqa: PTH113
        return
    for folder, folders, files in os.walk(path):
        marker = next((name for name in _MARKERS if name in files), None)
        if marker == _CHART and {"templates", "charts"}.isdisjoint(folders):
            marker = None
        folders[:] = [] if marker else sorted(x for x in folders if not x.startswith("."))
        if marker:
            yield Path(folder, marker)


def _outermost(markers: list[Path]) -> list[Path]:
    """Without the bases, components and charts that are only parts of the others."""
    if len(markers) < 2:
        return markers
    parts: set[str] = set()
    for marker in markers:
        fields, folder = _fields_of(marker), marker.parent
        if fields.get("kind") == "Component" or fields.get("type") == "library":
            parts.add(os.path.realpath(folder))
        for key in ("resources", "bases", "components"):
            if isinstance(used := fields.get(key), list):
                parts.update(os.path.realpath(folder / str(x)) for x in used)
    return [x for x in markers if os.path.realpath(x.parent) not in parts] or markers


def _fields_of(marker: Path) -> dict[str, Any]:
    with suppress(OSError, Malformed):  # The program that renders it says what is wrong.
        documents = (x for found in parse(read_text(marker)) for x in found or ())
        return next((x for x in documents if isinstance(x, dict)), {})
    return {}


def refuse_variants(made: list[Object], folder: Path, makers: dict[tuple[str, str], Path]) -> None:
    """Two overlays of one base are never applied together, and their mixture would mislead."""
    for item in made:
        counts = isinstance(item, Service | Workload | Pod)
        if counts and (other := makers.setdefault((item.kind, item.key), folder)) != folder:
            cause = f"it makes the {item.kind} {item.name}, and so does {other}"
            raise ConfigError(str(folder), 0, cause, "name only one of them")


def render(marker: Path, namespace: str) -> str:
    folder, path = str(marker.parent), str(marker.parent.absolute())
    if marker.name == _CHART:
        what, commands = "a Helm chart", [["helm", "template", "--namespace", namespace]]
    else:
        what, commands = "a Kustomize folder", [["kustomize", "build"], ["kubectl", "kustomize"]]
    command = next((x for x in commands if shutil.which(x[0])), None)
    if command is None:
        programs = " or ".join(x[0] for x in commands)
        cause = f"it is {what}, which must be rendered, and there is no {programs} on PATH"
        raise ConfigError(folder, 0, cause, f"install {programs}, or name the rendered file")
    shown = " ".join([*command, folder])
    try:
        ran = subprocess.run(
            [*command, path], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(folder, 0, f"`{shown}` took over {_SECONDS} s") from None
    except OSError as error:
        raise ConfigError(folder, 0, f"cannot run {command[0]}: {error.strerror}") from None
    if ran.returncode:
        fix = "render it yourself, with the flags that it needs, and name the result"
        raise ConfigError(folder, 0, f"`{shown}` failed{_complaint(ran.stderr)}", fix)
    return decode_text(ran.stdout, folder)


def _complaint(stderr: bytes) -> str:
    """What the program said, unless it may quote a Secret, as these programs do."""
    text = stderr.decode(errors="replace")
    said = " ".join(text[max(0, text.lower().find("error: ")) :].split())
    return "" if not said or re.search("secret", said, re.IGNORECASE) else f": {said[:500]}"
