"""The packages that plugin files ask for in their inline script metadata (PEP 723)."""

import re
import tomllib

from corepy import ConfigError, decode_text

from ...errors import CommandError

_OPENING, _CLOSING = "# /// script", "# ///"
_REQUIREMENT = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]*)(?:[ \[(<>=!~;@][ -~]*)?")
_COREPY = ("corepy", "corepy-dns")


def plugin_requirements(files: dict[str, bytes]) -> list[str]:
    """Less corepy itself, which the image has."""
    try:
        scripts = {name: decode_text(files[name], name) for name in files if name.endswith(".py")}
        return sorted({found for pair in scripts.items() for found in _dependencies(*pair)})
    except ConfigError as error:
        raise CommandError(str(error)) from None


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
        if not (isinstance(entry, str) and (match := _REQUIREMENT.fullmatch(entry.strip()))):
            raise error(f"has {entry!r}, which names no package", example)
        if re.sub(r"[_.]", "-", match[1].lower()) not in _COREPY:
            wanted.append(match[0])
    return wanted
