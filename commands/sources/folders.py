"""Finding the applications in a folder: Kustomize roots, charts and folders of manifests."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from corepy import ConfigError, read_text, run_at_once
from corepy.kube.manifests import render
from corepy.kube.manifests.decode import Losses
from corepy.kube.manifests.files import MAX_FILES, SUFFIXES, read_objects, walk_folders
from corepy.kube.model import Object, Other, Service

from .charts import Release, render_chart, values_files

_MAY_HOLD_OBJECTS = re.compile(r"""\b(?:apiVersion|kind)["']?\s*:""")
_IS_MANIFEST = re.compile(r"""^(?:\W{0,3}|\s*(?:\{\s*)?")apiVersion["']?\s*:""", re.MULTILINE)
_TEMPLATE = re.compile(r"\.ya?ml\.\w+$")
_BEFORE_VALUES = " in the following chart(s)"
"""After this, Helm quotes the values that a schema refuses, and they may be secret."""
_RENDERERS = 4
_MOST_VALUES_FILES = 32


@dataclass
class Application:
    """Objects that are applied together."""

    items: list[Object] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    """Manifests that are in no file, by their names."""
    rendered: dict[str, Path] = field(default_factory=dict)
    """For each rendered text, its kustomization or Chart.yaml."""
    incomplete: bool = False
    """Some of what belongs to it was not read."""
    unlisted: bool = False
    """It is files that lie among those of a kustomization, which does not list them."""
    release: Release | None = None
    """If it is one chart, and nothing else."""
    nearby: frozenset[str] = frozenset()
    """For a folder of manifests, the Services' names in all such. It may be applied with any."""

    def __add__(self, other: "Application") -> "Application":
        return Application(
            self.items + other.items,
            self.texts | other.texts,
            self.rendered | other.rendered,
            self.incomplete or other.incomplete,
            release=None if self.items and other.items else self.release or other.release,
            nearby=self.nearby or other.nearby,
        )


@dataclass
class Omissions:
    """What was not read, in all the input."""

    unread: list[ConfigError] = field(default_factory=list)
    """Manifests, objects, charts and kustomizations."""
    other_files: list[str] = field(default_factory=list)
    """YAML and JSON files that are no manifests."""
    notes: list[str] = field(default_factory=list)


def identity(item: Object) -> tuple[str, str] | None:
    """Two objects with one identity are variants, and are never applied together."""
    counts = item.kind in ("ConfigMap", "Ingress", "NetworkPolicy") or not isinstance(item, Other)
    return (item.kind, item.key) if counts and item.kind != "Namespace" else None


class Finder:
    def __init__(self, namespace: str, excluded: Sequence[str] = (), *, all_values: bool = False):
        """With `all_values`, a chart is one more application for each of its values files."""
        self.omissions = Omissions()
        self._namespace, self._all_values = namespace, all_values
        self._excluded = [os.path.normpath(pattern) for pattern in excluded]

    def in_folder(self, top: Path) -> list[Application]:
        markers, files = self._walk(top)
        listed = {path for x in markers if x.name != render.CHART for path in render.inputs_of(x)}
        folders: dict[Path, Application] = {}
        kustomized = {x.parent for x in markers}
        for path in files:
            if Path(os.path.realpath(path)) in listed:
                kustomized.add(path.parent)
            elif found := self._in_file(path):
                together = folders.setdefault(path.parent, Application())
                together.items += found.items
                together.incomplete |= found.incomplete
        items = (x for each in folders.values() for x in each.items)
        nearby = frozenset(x.name for x in items if isinstance(x, Service))
        for each in folders.values():
            each.nearby = nearby
        beside = [folders.pop(x) for x in sorted(kustomized & folders.keys())]
        for each in beside:
            each.incomplete = each.unlisted = True
        rendered = self.rendered(render.outermost(markers))
        return [x for x in (*rendered, *beside, *_grouped(top, folders)) if x.items]

    def in_text(self, text: str, name: str, losses: Losses) -> Application:
        items = run_at_once(read_objects(text, name, losses))
        self.omissions.unread += losses.faults + losses.objects
        self.omissions.notes += map(str, losses.fields)
        return Application(items, incomplete=bool(losses.faults))

    def rendered(self, markers: list[Path]) -> list[Application]:
        with ThreadPoolExecutor(_RENDERERS) as pool:
            jobs = {
                marker: {x: pool.submit(self._render, marker, x) for x in self._values_of(marker)}
                for marker in markers
            }
            return [x for marker in markers for x in self._read_rendered(marker, jobs[marker])]

    def _values_of(self, marker: Path) -> list[Path | None]:
        found = values_files(marker.parent) if marker.name == render.CHART else []
        found = [x for x in found if not (self._is_excluded(x) or self._is_excluded(x.parent))]
        most = _MOST_VALUES_FILES if self._all_values else 0
        if unused := ", ".join(str(x.relative_to(marker.parent)) for x in found[most:]):
            self.omissions.notes.append(f"{marker.parent} with the values in {unused}")
        return [None, *found[:most]]

    def _read_rendered(
        self, marker: Path, jobs: dict[Path | None, Future[tuple[str, Release | None]]]
    ) -> list[Application]:
        found, failures = dict[str, Application](), list[ConfigError]()
        for values, job in jobs.items():
            try:
                text, release = job.result()
            except ConfigError as error:
                failures.append(error)
                continue
            if text not in found:
                title = render.title_of(marker, values)
                each = found[text] = self.in_text(text, title, Losses(lenient=True))
                each.texts[title], each.rendered[title], each.release = text, marker, release
                for item in each.items if release else ():
                    if item.namespace == self._namespace:  # The release may go to another.
                        item.metadata.namespace = ""
            if release and (names := ", ".join(release.absent)):
                fix = f"run `helm dependency build {marker.parent}`"
                self.omissions.notes.append(f"{names}, which {marker.parent} depends on; {fix}")
        # Defaults are often meant to be added to, and so is a values file.
        if found:
            causes = ((x.file, x.cause.partition(_BEFORE_VALUES)[0]) for x in failures)
            self.omissions.notes += map(": ".join, causes)
        else:
            self.omissions.unread += failures[:1]
        return list(found.values())

    def _walk(self, top: Path) -> tuple[list[Path], list[Path]]:
        markers, files = list[Path](), list[Path]()
        for folder, folders, names in walk_folders(top, self.omissions.unread.append):
            folders[:] = [x for x in folders if not self._is_excluded(Path(folder, x))]
            vendor = Path(folder, "vendor")
            # Unlike Path's, this one does not raise for a folder that may not be read.
            if vendor.name in folders and os.path.isfile(vendor / "modules.txt"):  # noqa: PTH113
                folders.remove(vendor.name)
                self.omissions.notes.append(f"{vendor}, which holds vendored Go modules")
            paths = [Path(folder, x) for x in sorted(names) if not x.startswith(".")]
            paths = [x for x in paths if not self._is_excluded(x)]
            own = [x for x in paths if render.is_marker(x)]
            markers += own
            if any(x.name == render.CHART for x in own):
                folders.clear()
                continue
            files += (x for x in paths if x.name.lower().endswith(SUFFIXES) and x not in own)
            self.omissions.other_files += (str(x) for x in paths if _TEMPLATE.search(x.name))
            if len(files) > MAX_FILES:
                cause = f"it holds more than {MAX_FILES:,} YAML and JSON files"
                raise ConfigError(str(top), 0, cause, "name a smaller folder")
        return markers, files

    def _is_excluded(self, path: Path) -> bool:
        return any(fnmatch(str(path), x) or fnmatch(path.name, x) for x in self._excluded)

    def _in_file(self, path: Path) -> Application | None:
        try:
            if not path.is_file():
                raise ConfigError(str(path), 0, "it is a broken link, or no regular file")
            text = read_text(path)
        except (OSError, ConfigError) as error:
            said = (
                ConfigError(str(path), 0, str(error.strerror))
                if isinstance(error, OSError)
                else error
            )
            self.omissions.unread.append(said)
            return None
        if _IS_MANIFEST.search(text):
            return self.in_text(text, str(path), Losses(lenient=True))
        if _MAY_HOLD_OBJECTS.search(text):
            with suppress(ConfigError):
                if (found := self.in_text(text, str(path), Losses())).items:
                    return found
        self.omissions.other_files.append(str(path))
        return None

    def _render(self, marker: Path, values: Path | None) -> tuple[str, Release | None]:
        if marker.name == render.CHART:
            return render_chart(marker.parent, self._namespace, values)
        return render.render(marker, self._namespace), None


def _grouped(top: Path, folders: dict[Path, Application]) -> Iterator[Application]:
    """Folders side by side are one application, such as db/ and web/, unless they repeat an object.

    Then they are variants, such as dev/ and prod/, or examples that have nothing in common.
    """
    parts = {folder: [found] for folder, found in folders.items()}
    above = {x for folder in folders for x in folder.parents if x.is_relative_to(top)}
    for folder in sorted({*folders, *above}, key=lambda x: (-len(x.parts), x)):
        here = parts.get(folder, [])
        names = [name for each in here for name in {*map(identity, each.items)} if name]
        if len(names) > len(set(names)):
            yield from here
        elif here and folder != top:
            parts.setdefault(folder.parent, []).append(sum(here, Application()))
        elif here:
            yield sum(here, Application())
