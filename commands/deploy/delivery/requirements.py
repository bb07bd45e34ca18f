"""The packages that plugin files ask for in their inline script metadata (PEP 723)."""

import tomllib
from collections.abc import Collection

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from corepy import ConfigError, decode_text

from ...errors import CommandError
from .own import applying, server_requirements

_OPENING, _CLOSING = "# /// script", "# ///"
_COREPY = ("corepy", "corepy-dns")


def plugin_requirements(files: dict[str, bytes]) -> list[str]:
    try:
        scripts = {name: decode_text(files[name], name) for name in files if name.endswith(".py")}
        return sorted({found for pair in scripts.items() for found in _dependencies(*pair)})
    except ConfigError as error:
        raise CommandError(str(error)) from None


def for_pods(
    requirements: Collection[str], extras: Collection[str], environment: dict[str, str]
) -> list[str]:
    """Those of the plugins that apply, and the server's. A plugin may ask for corepy's extras."""
    needs = list(filter(None, (applying(text, (), environment) for text in requirements)))
    own = [need for need in needs if canonicalize_name(need.name) in _COREPY]
    extras = {*extras, *(extra for need in own for extra in need.extras)}
    others = {str(need) for need in needs if need not in own}
    return sorted(others.union(server_requirements(extras, environment)))


def _dependencies(name: str, text: str) -> list[str]:
    lines = [line.rstrip() for line in text.split("\n")]
    if _OPENING not in lines:
        return []
    start = lines.index(_OPENING) + 1

    def error(cause: str, fix: str) -> ConfigError:
        return ConfigError(name, start, f"this script block {cause}", fix)

    body = []
    for line in [*lines[start:], ""]:
        if line == _CLOSING:
            break
        if not line.startswith("#"):
            raise error("is never closed", f"end it with the line {_CLOSING}")
        body.append(line[1:].removeprefix(" "))
    example = 'write: # dependencies = ["requests>=2"]'
    try:
        listed = tomllib.loads("\n" * start + "\n".join(body)).get("dependencies", [])
    except (tomllib.TOMLDecodeError, RecursionError) as cause:
        raise error(f"is not TOML: {cause}", example) from None
    if not isinstance(listed, list):
        raise error("has dependencies that are not a list", example)
    wanted = []
    for entry in listed:
        try:
            need = Requirement(entry if isinstance(entry, str) and entry.isprintable() else "")
        except InvalidRequirement:
            raise error(f"has {entry!r}, which names no package", example) from None
        if need.url and not need.url.partition("#")[0].partition("?")[0].endswith(".whl"):
            raise error(f"takes {need.name} from a URL that is no wheel's", "build a wheel of it")
        if need.extras or canonicalize_name(need.name) not in _COREPY:
            wanted.append(str(need))
    return wanted
