"""A chart without the dependencies that a fresh clone lacks, and what they would have made."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from corepy import ConfigError, read_text
from corepy.kube.manifests.render import CHART, render

RELEASE = "release-name"
"""What `helm template` calls a release."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NESTED_CHARTS = 3


@dataclass(frozen=True)
class Release:
    """What a chart's conventions tell of a Service that it does not render."""

    chart: str = ""
    absent: dict[str, str] = field(default_factory=dict)
    """For each dependency that is not there, how the names of its Services start."""

    def may_make(self, service: str) -> bool:
        """Whether a dependency that is not there may have this Service."""
        return service.startswith(tuple(self.absent.values()))

    def of_dependency(self, service: str) -> str | None:
        """The name by which a dependency would know it, if it has that of a dependency in it."""
        fronts = f"{RELEASE}-{self.chart}-", f"{self.chart}-", f"{RELEASE}-"
        for name, start in () if self.may_make(service) else self.absent.items():
            before, found, after = f"{service}-".rpartition(f"{name}-")
            if found and before in fronts:
                return f"{start}-{after}".removesuffix("-")
        return None


def render_alone(folder: Path, namespace: str) -> tuple[str, Release]:
    """Most templates do without the dependencies. Raises OSError or ConfigError."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "chart")
        absent = _copy(folder, copy, _NESTED_CHARTS)
        text, values = render(copy / CHART, namespace), _mapping(copy / "values.yaml")
        starts = {alias: _start(alias, values.get(alias)) for alias in absent}
        return text, Release(str(_mapping(copy / CHART).get("name", "")), starts)


def _copy(folder: Path, copy: Path, depth: int) -> list[str]:
    """Gives the aliases of the dependencies that are not in the repository either."""
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".git"))
    absent = []
    for path in filter(Path.exists, (copy / CHART, copy / "requirements.yaml")):
        kept = []
        for needed in _dependencies(path):
            name, source = Path(str(needed["name"])).name, str(needed.get("repository") or "")
            here = (copy / "charts" / name).exists() or any(copy.glob(f"charts/{name}-*.tgz"))
            local = folder / source.removeprefix("file://")
            if not here and source and depth and (local / CHART).is_file():
                absent += _copy(local, copy / "charts" / name, depth - 1)
            elif not here:
                absent.append(str(needed.get("alias") or name))
                continue
            kept.append(needed)
        text = yaml.safe_dump(_mapping(path) | {"dependencies": kept})
        path.unlink()  # Its copy may be read-only.
        path.write_text(text)
    return absent


def _start(alias: str, values: object) -> str:
    """As the helpers of `helm create` name things, which most charts keep."""
    given = values if isinstance(values, dict) else {}
    name = str(given.get("nameOverride") or alias)
    usual = RELEASE if name in RELEASE else f"{RELEASE}-{name}"
    return str(given.get("fullnameOverride") or usual).partition("{{")[0]


def _mapping(path: Path) -> dict[str, Any]:
    """Helm says what is wrong with a file."""
    with suppress(OSError, ConfigError, yaml.YAMLError, ValueError, RecursionError):
        if isinstance(found := yaml.load(read_text(path), _LOADER), dict):
            return found
    return {}


def _dependencies(path: Path) -> list[dict[str, Any]]:
    found = _mapping(path).get("dependencies")
    return [x for x in found if isinstance(x, dict) and "name" in x] if type(found) is list else []
