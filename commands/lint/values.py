"""Judging a chart with other values than its defaults, where most of a chart's mistakes are.

Many values are changed at once. For a new finding, the fewest changes that show it are searched
for, and the chart must accept those as it is. Nobody may use them, so the finding is a warning.
"""

import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from corepy import ConfigError
from corepy.kube.manifests import render

from ..causes.cause import Cause
from ..sources.charts import RELEASE, UNKNOWN, ChartCopy, Release, renamed
from ..sources.folders import Application, Finder
from .checks import OF_ABSENCE
from .formats import Outcome, template_at
from .mentions import mentions

Judge = Callable[[Application, str, Release], Awaitable[list[Cause]]]
Change = tuple[str, str]
"""A flag of `helm template`, and its value."""
Key = tuple[str, ...]
"""What stays of a finding when the values change."""

_SWITCH = re.compile(r"enabled?|create|deploy|install|enable[A-Z]\w*|\w+Enabled")
_REPLACES = re.compile(r"\bdev\b|diagnostic|existing|external(?!Access|Service)", re.IGNORECASE)
"""Such a switch takes parts of the chart away."""
_OF_CONTAINER = re.compile(r"container|target|internal|nodeport|hostport", re.IGNORECASE)
_PORT_SHIFT = 10000
_MOST_VALUES = 20_000
_MOST_FILES = 10
_MOST_CHANGES = 4
"""A mistake that needs more at once is likely to be in a mixture that makes no sense."""
_MOST_RENDERINGS = 80


async def judge_values(marker: Path, given: str | None, judge: Judge, outcome: Outcome) -> None:
    """Adds the findings that the default values do not give."""
    if not shutil.which("helm"):
        return  # The chart is listed as unread already.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            copies = [ChartCopy(marker.parent, Path(scratch, x)) for x in ("strict", "lenient")]
            await _Search(marker, given, judge, outcome, *copies).run()
        except (OSError, RecursionError) as error:  # An alias in YAML may hold itself.
            outcome.unchecked[f"{marker.parent} with other values: {error}"] = None


@dataclass(frozen=True)
class _Rendering:
    title: str
    text: str
    findings: dict[Key, Cause]
    services: frozenset[str]


class _Search:
    def __init__(
        self,
        marker: Path,
        given: str | None,
        judge: Judge,
        outcome: Outcome,
        strict: ChartCopy,
        lenient: ChartCopy,
    ) -> None:
        self._marker, self._given, self._judge, self._outcome = marker, given, judge, outcome
        self._strict, self._lenient = strict, lenient
        """The search repairs and trims the lenient copy. What is reported comes from the other."""
        self._leaves = list(islice(_leaves(strict.values, ""), _MOST_VALUES))
        self._set_by_user = {
            mention.host
            for path, value in self._leaves
            if isinstance(value, str)
            for mention in mentions(value, path.rpartition(".")[2])
        }
        """Whoever renames a Service changes these values too."""
        self._texts: dict[tuple[object, ...], str | None] = {}
        self._judged: dict[tuple[object, ...], _Rendering | None] = {}
        self._usual = frozenset[str]()
        title = render.title_of(marker)
        self._known = {
            _key(x, outcome.texts[title]) for x in outcome.findings if _file_of(x) == title
        }

    async def run(self) -> None:
        self._lenient.drop_definitions()
        if render.title_of(self._marker) in self._outcome.texts:
            await self._as_they_are([])
        files = sorted(self._marker.parent.glob("ci/[!.]*values.y*ml"))
        for path in files[:_MOST_FILES]:
            await self._as_they_are([("--values", str(path))])
        if files[_MOST_FILES:]:
            self._give_up(f"with the values in ci/ after the first {_MOST_FILES} files")
        if not (usual := await self._render(self._lenient, [], False)):
            if not (usual := await self._render(self._strict, [], False, repair=True)):
                self._give_up("with other values")
                return
            await self._report([], whole=False)
        self._usual = usual.services
        switches = [("--set", f"{x}=true") for x, value in self._leaves if _is_off(x, value)]
        switches += (("--api-versions", x) for x in self._strict.optional_apis())
        adding = [x for x in switches if not _REPLACES.search(x[1])]
        ports, chart = list(_other_ports(self._leaves)), self._strict.name
        elsewhere = [] if self._given else [("--namespace", "elsewhere")]
        await self._try([*self._renaming("fullname"), *elsewhere, *ports, *adding], whole=True)
        await self._try([*self._renaming("name"), *ports, *switches], whole=False)
        if re.fullmatch(r"[a-z0-9-]{1,53}", chart):  # Many helpers then leave out a word.
            await self._try([("--name-template", chart), *ports], whole=False)

    async def _as_they_are(self, changes: list[Change]) -> None:
        quick = await self._render(self._lenient, changes, False)
        self._outcome.judged |= bool(quick and quick.services)
        if not quick or quick.findings.keys() - self._known:
            await self._report(changes, whole=False)

    def _renaming(self, what: str) -> list[Change]:
        is_offered = self._strict.values.get(f"{what}Override", True) in ("", None)
        return [("--set", f"{what}Override={renamed(self._strict.name)}")] if is_offered else []

    async def _try(self, changes: list[Change], whole: bool) -> None:
        if not (found := await self._render(self._lenient, changes, whole, repair=True)):
            self._give_up("with some other values, which helm refuses")
            return
        for key in found.findings:
            if key in self._known:
                continue
            if (few := await self._fewest(key, changes, whole)) is not None:
                await self._report(few, whole, found.findings)

    async def _fewest(self, key: Key, changes: list[Change], whole: bool) -> list[Change] | None:
        async def shows(some: list[Change]) -> bool:
            found = await self._render(self._lenient, some, whole)
            return bool(found and key in found.findings)

        needed: list[Change] = []
        while not await shows(needed):
            if len(self._texts) > _MOST_RENDERINGS:
                self._give_up("with some other values, for the search took too long")
                return None
            if len(needed) == _MOST_CHANGES or not changes:
                return None
            low, high = 1, len(changes)  # The last of the shortest start that shows it is needed.
            while low < high:
                middle = (low + high) // 2
                if await shows(changes[:middle] + needed):
                    high = middle
                else:
                    low = middle + 1
            changes, needed = changes[: low - 1], [changes[low - 1], *needed]
        return needed

    async def _report(
        self, changes: list[Change], whole: bool, only: dict[Key, Cause] | None = None
    ) -> None:
        if not (found := await self._render(self._strict, changes, whole)):
            if only is None:
                self._give_up(f"with {_flags(changes)}, which helm refuses")
            return
        self._outcome.judged |= bool(found.services)
        for key, cause in found.findings.items():
            unsure = self._strict.lacks_objects and cause.code in OF_ABSENCE
            unsure |= cause.code == "no-such-service"  # Any optional Service makes this guess.
            if key in self._known or unsure or (only is not None and key not in only):
                continue
            self._known.add(key)
            self._outcome.findings.append(replace(cause, mild=True))
            self._outcome.rendered[found.title] = self._marker
            self._outcome.texts[found.title] = found.text

    async def _render(
        self, copy: ChartCopy, changes: list[Change], whole: bool, repair: bool = False
    ) -> _Rendering | None:
        flags = {"--namespace": self._given or "default", "--name-template": RELEASE}
        if (asked := (copy, *changes)) not in self._texts or (repair and not self._texts[asked]):
            words = [x for change in (*flags.items(), *changes) for x in change]
            self._texts[asked] = copy.render(words, repair)
        if (text := self._texts[asked]) is None:
            return None
        if (asked, whole) not in self._judged:
            flags |= changes
            name = flags["--name-template"]
            absent = copy.starts_of_absent(name, flags.get("--values"))
            release = Release(name, copy.name, absent, self._usual, whole)
            how = " in part" * bool(copy.repairs) + f" with {_flags(changes) or 'its defaults'}"
            title, namespace = f"{self._marker.parent} (rendered{how})", flags["--namespace"]
            self._judged[asked, whole] = await self._read(title, text, namespace, release)
        return self._judged[asked, whole]

    async def _read(
        self, title: str, text: str, namespace: str, release: Release
    ) -> _Rendering | None:
        try:
            application = Finder(namespace).in_rendered(text, title, self._marker)
            causes = await self._judge(application, namespace, release)
        except ConfigError:
            return None
        causes = [x for x in causes if _file_of(x) == title and UNKNOWN not in x.message]
        found = {_key(x, text): x for x in causes if x.name not in self._set_by_user}
        services = frozenset(x.name for x in application.items if x.kind == "Service")
        return _Rendering(title, text, found, services)

    def _give_up(self, *ways: str) -> None:
        self._outcome.unchecked |= dict.fromkeys(f"{self._marker.parent} {x}" for x in ways)


def _file_of(cause: Cause) -> str | None:
    return cause.place.file if cause.place else None


def _key(cause: Cause, text: str) -> Key:
    assert cause.place
    last_word = re.split("[-/]", (cause.name or cause.object).partition(".")[0])[-1]
    if cause.code in (
        "no-such-backend",
        "unknown-reference",
    ):  # A helper gives one name to many templates.
        return cause.code, last_word
    field = re.sub(r"\d+", "", cause.field)
    return cause.code, template_at(text, cause.place.line), field, last_word


def _flags(changes: list[Change]) -> str:
    return " ".join(x for change in changes for x in change)


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    """The path is empty for a value that `--set` cannot plainly reach, as in a list."""
    if isinstance(value, dict):
        for key, inner in value.items():
            plain = path != "-" and re.fullmatch(r"\w[\w-]*", str(key))
            yield from _leaves(inner, f"{path}.{key}".lstrip(".") if plain else "-")
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, "-")
    else:
        yield path.lstrip("-"), value


def _is_off(path: str, value: object) -> bool:
    return value is False and bool(_SWITCH.fullmatch(path.rpartition(".")[2]))


def _other_ports(leaves: list[tuple[str, object]]) -> Iterator[Change]:
    """Each port of a Service, with the other values that repeat its number and so go with it."""
    paths: dict[int, list[str]] = {}
    fixed: set[str] = set()
    for path, value in leaves:
        if not path or isinstance(value, str):
            fixed.update(re.findall(r"\d+", str(value)))
        elif type(value) is int and "port" in path.lower() and not _OF_CONTAINER.search(path):
            paths.setdefault(value, []).append(path)
    for number, group in paths.items():
        of_service = any("service" in x.lower() for x in group)
        if of_service and str(number) not in fixed and 0 < number < 65536 - _PORT_SHIFT:
            yield "--set", ",".join(f"{x}={number + _PORT_SHIFT}" for x in group)
