"""A private copy of a chart, to render with other values and without its dependencies."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from corepy import ConfigError, read_text
from corepy.kube.manifests.render import CHART

RELEASE = "release-name"
"""What `helm template` calls a release."""
UNKNOWN = "unknown-value"
"""It stands for what a chart asks of its user, or takes from a dependency that is not there."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SECONDS = 120
_NESTED_CHARTS = 3
_MOST_REPAIRS = 16
_ACTION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_CHECK = re.compile(r"""(?<=[\s({|])fail(?=[\s("}])|"(?:[^"\\]|\\.)*"|`[^`]*`""")
_REQUIRED = re.compile(r"""(?<=[\s({|])required\s+(?:"(?:[^"\\]|\\.)*"|\(printf[^()]*\)|\$\w+)""")
_HAS_API = re.compile(r'APIVersions\.Has "([\w./-]+)"')
_OPTIONAL_APIS = ("gateway.networking.k8s.io/", "monitoring.coreos.com/")
_NO_TEMPLATE = re.compile(r'no template "([\w./-]+)"|template "([\w./-]+)" not defined')
_NO_VALUE = re.compile(r"at <[$\w.]*\.Values\.([\w.]+)>:\s+nil pointer")
_TEMPLATE_FILE = re.compile(r"/((?:charts/[^/\s]+/)*templates/[^\s:)]+)")
_KIND = re.compile(r"^kind: *(\S+)", re.MULTILINE)
_MAKES_NAMES = re.compile(r"^kind:.*(?:Service\b|Deployment|Set\b|\{\{)", re.MULTILINE)


@dataclass(frozen=True)
class Release:
    """What a chart's conventions tell of a Service that it does not render."""

    name: str
    chart: str
    absent: dict[str, str]
    """For each dependency that is not there, how the names of its Services start."""
    usual: frozenset[str]
    """The Services that the chart has with its default values."""
    whole: bool
    """Every part that can be switched on is on."""

    def lacks(self, service: str) -> bool:
        """Whether nothing but this chart would have made the Service."""
        if any(service.startswith(x) for x in self.absent.values()):
            return False
        # A dependency that is given the chart's own name may make any of the chart's Services.
        alone = self.whole and f"{self.name}-{self.chart}" not in self.absent.values()
        own = alone and f"{service}-".startswith(self._own)
        return own or service in self.usual or bool(self.of_dependency(service))

    def of_dependency(self, service: str) -> str | None:
        """The name by which a dependency would know it, if it has that of a dependency in it."""
        for name, start in self.absent.items():
            before, found, after = f"{service}-".rpartition(f"{name}-")
            if found and before in (*self._own, f"{self.chart}-", f"{self.name}-"):
                return f"{start}-{after}".removesuffix("-")
        return None

    @property
    def _own(self) -> tuple[str, ...]:
        return f"{self.name}-{self.chart}-", f"{renamed(self.chart)}-"


def renamed(chart: str) -> str:
    return f"renamed-{chart}"


class ChartCopy:
    def __init__(self, folder: Path, copy: Path) -> None:
        """Raises OSError or ConfigError."""
        self.folder = copy
        self.absent: dict[str, str] = {}
        """By alias, the dependencies that are not in the repository either."""
        self.lacks_objects = False
        """A template of a Service or a workload was left out, for it did not render."""
        self.repairs = 0
        self._filled: list[str] = []
        self._copy(folder, copy, _NESTED_CHARTS)
        self.name = str(_mapping(copy / CHART).get("name", ""))
        self.values = _values(copy)

    def _copy(self, folder: Path, copy: Path, depth: int) -> None:
        """A fresh clone lacks a chart's dependencies, and most templates do without them."""
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".git"))
        for path in filter(Path.exists, (copy / CHART, copy / "requirements.yaml")):
            kept = []
            for needed in _dependencies(path):
                name, source = Path(str(needed["name"])).name, str(needed.get("repository") or "")
                here = (copy / "charts" / name).exists() or any(copy.glob(f"charts/{name}-*.tgz"))
                local = folder / source.removeprefix("file://")
                if not here and source and depth and (local / CHART).is_file():
                    self._copy(local, copy / "charts" / name, depth - 1)
                elif not here:
                    self.absent[str(needed.get("alias") or name)] = name
                    continue
                kept.append(needed)
            _replace(path, yaml.safe_dump(_mapping(path) | {"dependencies": kept}))

    def starts_of_absent(self, release: str, values_file: str | None) -> dict[str, str]:
        """As the helpers of `helm create` name things, which most charts keep."""
        starts, more = {}, _mapping(Path(values_file)) if values_file else {}
        for alias in self.absent:
            found = _merged(self.values.get(alias), more.get(alias, {}))
            values = found if isinstance(found, dict) else {}
            name = str(values.get("nameOverride") or alias)
            usual = release if name in release else f"{release}-{name}"
            starts[alias] = str(values.get("fullnameOverride") or usual).partition("{{")[0]
        return starts

    def optional_apis(self) -> list[str]:
        """The custom resources that the templates make only where a cluster has them."""
        asked = {x for _, text in self._templates() for x in _HAS_API.findall(text)}
        return sorted(x for x in asked if x.startswith(_OPTIONAL_APIS))

    def drop_definitions(self) -> None:
        """CustomResourceDefinitions can take most of the time, and hold no names."""
        for path, text in self._templates():
            if {*_KIND.findall(text)} == {"CustomResourceDefinition"} and " define " not in text:
                _replace(path, "")

    def _templates(self) -> Iterator[tuple[Path, str]]:
        for path in filter(Path.is_file, sorted(self.folder.glob("**/templates/**/*"))):
            yield path, path.read_text(errors="replace")

    def render(self, flags: Sequence[str], repair: bool = False) -> str | None:
        """With `repair`, what helm refuses is changed in the copy or left out of it, for good."""
        while True:
            command = ["helm", "template", *self._filled, *flags, str(self.folder)]
            try:
                ran = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired):
                return None
            if not ran.returncode:
                return ran.stdout.decode(errors="replace")
            if not (repair and self._repair(ran.stderr.decode(errors="replace"))):
                return None

    def _repair(self, said: str) -> bool:
        self.repairs += 1
        if self.repairs == 1:
            self._drop_checks()
        elif self.repairs > _MOST_REPAIRS:
            return False
        elif missing := _NO_TEMPLATE.search(said):
            name = missing[1] or missing[2]
            text = UNKNOWN if name.lower().endswith(("name", "host", "port")) else ""
            (self.folder / "templates").mkdir(exist_ok=True)
            stub = f'{{{{ define "{name}" }}}}{text}{{{{ end }}}}'
            (self.folder / f"templates/_absent{self.repairs}.tpl").write_text(stub)
        elif (value := _NO_VALUE.search(said)) and f"{value[1]}={UNKNOWN}" not in self._filled:
            self._filled += "--set", f"{value[1]}={UNKNOWN}"
        elif (file := _TEMPLATE_FILE.search(said)) and self._holds(path := self.folder / file[1]):
            self.lacks_objects |= bool(_MAKES_NAMES.search(path.read_text(errors="replace")))
            path.unlink()
        else:
            return False
        return True

    def _holds(self, path: Path) -> bool:
        return path.is_file() and path.resolve().is_relative_to(self.folder.resolve())

    def _drop_checks(self) -> None:
        """Those of the chart's author: the schema, `required` and `fail`."""

        def without(action: re.Match[str]) -> str:
            text = _REQUIRED.sub(f'default "{UNKNOWN}"', action[0])
            return _CHECK.sub(lambda x: 'and ""' if x[0] == "fail" else x[0], text)

        for path in sorted(self.folder.rglob("values.schema.json")):
            path.unlink()
        for path, text in self._templates():
            _replace(path, _ACTION.sub(without, text))


def _replace(path: Path, text: str) -> None:
    path.unlink()  # Its copy may be read-only.
    path.write_text(text)


def _mapping(path: Path) -> dict[str, Any]:
    """Helm says what is wrong with a file."""
    with suppress(OSError, ConfigError, yaml.YAMLError, ValueError, RecursionError):
        if isinstance(found := yaml.load(read_text(path), _LOADER), dict):
            return found
    return {}


def _dependencies(path: Path) -> list[dict[str, Any]]:
    found = _mapping(path).get("dependencies")
    return [x for x in found if isinstance(x, dict) and "name" in x] if type(found) is list else []


def _values(folder: Path) -> dict[str, Any]:
    """With those of the subcharts that are folders."""
    values = _mapping(folder / "values.yaml")
    needed = _dependencies(folder / CHART) + _dependencies(folder / "requirements.yaml")
    for inner in sorted(x.parent for x in folder.glob(f"charts/*/{CHART}")):
        aliases = [str(x.get("alias") or inner.name) for x in needed if x["name"] == inner.name]
        for alias in aliases or [inner.name]:
            values[alias] = _merged(_values(inner), values.get(alias, {}))
    return values


def _merged(under: object, over: object) -> object:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
