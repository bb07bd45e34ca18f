"""Rendering a chart as a fresh clone has it: with its own values files, and no dependencies."""

import re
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
_MENDABLE = re.compile("missing in charts/ directory|chart requires kubeVersion")
_WANTS_VALUES = re.compile(r"execution error at \(|values don't meet the specifications")


@dataclass(frozen=True)
class Release:
    """What a chart's conventions tell of a Service that it does not render."""

    chart: str = ""
    absent: dict[str, str] = field(default_factory=dict)
    """For each dependency that is not there, how the names of its Services start."""
    given: tuple[str, ...] = ()
    """The other names in their values, such as a clusterName. Services may start with these."""

    def may_make(self, service: str) -> bool:
        """Whether a dependency that is not there may have this Service."""
        return service.startswith((*self.absent.values(), *self.given))

    def of_dependency(self, service: str) -> str | None:
        """The name by which a dependency would know it, if it has that of a dependency in it."""
        # CHART-db is left alone: it is right for a release that is named after its chart.
        fronts = f"{RELEASE}-{self.chart}-", f"{RELEASE}-"
        for name, start in () if self.may_make(service) else self.absent.items():
            before, found, after = f"{service}-".rpartition(f"{name}-")
            if found and before in fronts:
                return f"{start}-{after}".removesuffix("-")
        return None


def values_files(folder: Path) -> list[Path]:
    """Those of environments, such as values-prod.yaml, and those of Helm's chart-testing."""
    found = (x for pattern in ("*values*", "ci/*values.*") for x in sorted(folder.glob(pattern)))
    return [x for x in found if x.suffix in (".yaml", ".yml") and x != folder / "values.yaml"]


def render_chart(folder: Path, namespace: str, values: Path | None) -> tuple[str, Release]:
    """Most templates do without the dependencies, and on any Kubernetes. Raises ConfigError."""
    try:
        return render(folder / CHART, namespace, values), Release()
    except ConfigError as error:
        if not _MENDABLE.search(error.cause):
            raise _explained(error, folder, folder, []) from None
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "chart")
        try:
            absent = _copy(folder, copy, _NESTED_CHARTS)
        except OSError as error:
            raise ConfigError(str(folder), 0, f"cannot copy the chart: {error}") from None
        try:
            text = render(copy / CHART, namespace, values)
        except ConfigError as error:
            raise _explained(error, folder, copy, absent) from None
        layers = [_mapping(x) for x in (copy / "values.yaml", values) if x]
        own = {alias: _merged([x.get(alias) for x in layers]) for alias in absent}
        starts = {alias: _start(alias, own[alias]) for alias in absent}
        names = (x for each in own.values() for key, x in each.items() if str(key).endswith("Name"))
        given = tuple(x for x in names if x and isinstance(x, str))
        return text, Release(str(_mapping(copy / CHART).get("name", "")), starts, given)


def _explained(error: ConfigError, folder: Path, copy: Path, absent: list[str]) -> ConfigError:
    cause, fix = error.cause.replace(str(copy), str(folder)), error.fix
    if _WANTS_VALUES.search(cause):
        fix = f"write the values that it needs in {folder / 'ci/lint-values.yaml'}"
    elif absent:
        fix = f"it may need {', '.join(absent)}: run `helm dependency build {folder}`"
    return ConfigError(str(folder), 0, cause, fix)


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
            if _is_published_from(beside := folder.resolve().parent / name, needed):
                local = beside
            if not here and source and depth and (local / CHART).is_file():
                absent += _copy(local, copy / "charts" / name, depth - 1)
            elif not here:
                absent.append(str(needed.get("alias") or name))
                continue
            kept.append(needed)
        text = yaml.safe_dump(_mapping(path) | {"dependencies": kept, "kubeVersion": None})
        path.unlink()  # Its copy may be read-only.
        path.write_text(text)
    return absent


def _is_published_from(folder: Path, needed: dict[str, Any]) -> bool:
    """A repository of charts names its own by their URLs. A library's version matters little."""
    chart = _mapping(folder / CHART)
    fits = chart.get("type") == "library" or chart.get("version") == needed.get("version")
    return fits and chart.get("name") == needed["name"]


def _merged(layers: list[object]) -> dict[str, Any]:
    return {key: x for layer in layers if isinstance(layer, dict) for key, x in layer.items()}


def _start(alias: str, given: dict[str, Any]) -> str:
    """As the helpers of `helm create` name things, which most charts keep."""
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
