"""The corepy that runs this command, as a wheel. It needs no checkout and no build."""

import io
import zipfile
from collections.abc import Collection
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from corepy import VERSION
from corepy.plugin.registry import DISTRIBUTION

WHEEL = f"corepy_dns-{VERSION}-py3-none-any.whl"
INFO = f"corepy_dns-{VERSION}.dist-info"
_SERVER_PACKAGES = ("corepy", "corepy_plugins")
_FOR_COMMANDS = ("click", "packaging", "rich")


def archive(files: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    """A zip file that depends on nothing but these names and contents."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o755 if content.startswith(b"\x7fELF") else 0o644) << 16
            packed.writestr(entry, content, method)
    return data.getvalue()


def files_in(root: Path) -> dict[str, bytes]:
    paths = (path for path in root.rglob("*") if "__pycache__" not in path.relative_to(root).parts)
    return {str(path.relative_to(root)): path.read_bytes() for path in paths if path.is_file()}


def server_wheel() -> bytes:
    files = metadata_files(())
    points = distribution(DISTRIBUTION).read_text("entry_points.txt") or ""
    files[f"{INFO}/entry_points.txt"] = points.encode()
    for package in _SERVER_PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        for name, data in files_in(Path(spec.origin).parent).items():
            if "/." not in f"/{name}":  # an editor's
                files[f"{package}/{name}"] = data
    return archive(files)


def metadata_files(requirements: Collection[str]) -> dict[str, bytes]:
    fields = ["Metadata-Version: 2.1", f"Name: {DISTRIBUTION}", f"Version: {VERSION}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requirements]
    return {
        f"{INFO}/METADATA": "".join(f"{field}\n" for field in fields).encode(),
        f"{INFO}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{INFO}/RECORD": b"",
    }


def server_requirements(extras: Collection[str], environment: dict[str, str]) -> list[str]:
    """What the server needs with these extras, where the markers have these values."""
    found: set[str] = set()
    for text in distribution(DISTRIBUTION).requires or ():
        if (need := applying(text, extras, environment)) is None or need.name in _FOR_COMMANDS:
            continue
        own = need.name == DISTRIBUTION  # as in the extra `all`
        found.update(server_requirements(need.extras, environment) if own else [str(need)])
    return sorted(found)


def applying(text: str, extras: Collection[str], environment: dict[str, str]) -> Requirement | None:
    """The requirement without its marker, or None if that is false."""
    need = Requirement(text)
    marker, need.marker = need.marker, None
    holds = not marker or any(marker.evaluate(environment | {"extra": x}) for x in ("", *extras))
    return need if holds else None
