"""The files that `corepy up` gives its pods: the overlay, plugin files and any Corefile."""

import fnmatch
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from corepy import ConfigError, parse_corefile, read_text

from ..errors import CommandError

FOLDER = "/etc/corepy"
OVERLAY, OWN_COREFILE = f"{FOLDER}/overlay", f"{FOLDER}/Corefile"
PLUGINS_FOLDER = f"{FOLDER}/plugins"
MAX_BYTES = 1 << 20
"""Kubernetes' limit for a ConfigMap."""
WORD = re.compile(r'#.*|"(?:[^"\\]|\\.)*"|[^\s#]+')
"""A Corefile's comment, quoted word or plain word."""
_KEY = re.compile(r"(?!\.\.)[-._a-zA-Z0-9]{1,253}")
_ZONE = re.compile(r"\S*[.:]")


@dataclass
class Content:
    files: dict[str, bytes]
    """By their paths in the pod."""
    added_at: dict[int, str]
    """For a line of the overlay, the --add that it is part of."""
    names: dict[str, str]
    """For a path in the pod, the name by which the user knows that file."""


def make_content(
    plugins: dict[str, bytes], added: Collection[str], corefile: str | None, *, ingress: bool
) -> Content:
    files = {f"{PLUGINS_FOLDER}/{name}": data for name, data in plugins.items()}
    scripts = [path for path in files if path.endswith(".py")]
    lines = [
        "# Written by corepy up. Version 1.",
        "@all {",
        "    control {",
        "        objects",
        "    }",
    ]
    lines += ["    " + " ".join(["python", *scripts])] if scripts else []
    lines += ["}", "@main {", "    ready", *(["    ingress"] if ingress else [])]
    added_at = {}

    def add(texts: list[str], indent: str) -> None:
        for text in texts:
            for line in text.splitlines():
                lines.append(indent + line)
                added_at[len(lines)] = text

    # A directive's name has no dot or colon, and a server block's zone has.
    blocks = [text for text in added if _ZONE.match(text.lstrip())]
    for text in added:
        _check_syntax(text, is_block=text in blocks)
    add([text for text in added if text not in blocks], "    ")
    lines.append("}")
    add(blocks, "")
    files[OVERLAY] = "".join(f"{line}\n" for line in lines).encode()
    if corefile is not None:
        files[OWN_COREFILE] = _without_loading(corefile, plugins).encode()
    return Content(files, added_at, {})


def _check_syntax(text: str, *, is_block: bool) -> None:
    """On its own, so that a stray brace cannot take in the lines around it."""
    plain = re.sub(r"(?m)^\s*import\s.*", "errors", text)
    try:
        parsed = parse_corefile("--add", f"{plain}\n" if is_block else f". {{\n{plain}\n}}")
    except ConfigError as error:
        raise CommandError(f"--add {text!r}: {error.cause}; write it as in a Corefile") from None
    if parsed.warnings:  # a mistake that passes in a whole file
        cause = parsed.warnings[0].partition(": ")[2].partition(",")[0].partition(";")[0]
        raise CommandError(f"--add {text!r}: {cause}; write it as in a Corefile")
    blocks = parsed.blocks
    if not (blocks and all(block.last_line for block in blocks)) or (blocks[1:] and not is_block):
        raise CommandError(f"--add {text!r}: give one directive, or a server block with its braces")


def _without_loading(text: str, files: Collection[str]) -> str:
    """Comment out `python` lines that load only these files, from where their author has them."""

    def replace(match: re.Match[str]) -> str:
        names = {posixpath.basename(word.strip('"')) for word in match[2].split()}
        shipped = names and all(fnmatch.filter(files, name) for name in names)
        return f"{match[1]}# {match[0].lstrip()}" if shipped else match[0]

    return re.sub(r"^([ \t]*)python[ \t]+([^#{}\n]+)(?=#|$)", replace, text, flags=re.MULTILINE)


def read_plugins(paths: Collection[Path]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path in paths:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise CommandError(
                f"cannot read {path}: {error.strerror}; give --plugin a file"
            ) from None
        if not _KEY.fullmatch(path.name):
            raise CommandError(
                f"{path}: a ConfigMap takes names of A-Z a-z 0-9 - _ . only; rename it"
            )
        if files.setdefault(path.name, data) != data:
            raise CommandError(f"two different files are called {path.name}; rename one")
    if sum(map(len, files.values())) > MAX_BYTES:
        raise CommandError(
            "the plugin files exceed a ConfigMap's 1 MiB; put the large ones in a volume"
        )
    if files and not any(name.endswith(".py") for name in files):
        raise CommandError("no file given with --plugin ends in .py, so none would be loaded")
    return files


def read_corefile_flag(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except OSError as error:
        raise CommandError(
            f"cannot read {path}: {error.strerror}; give --corefile a file"
        ) from None
