"""The files that `corepy up` gives its pods: the overlay, plugin files and any Corefile."""

import fnmatch
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from corepy import ConfigError, parse_corefile

from ..errors import CommandError
from .settings.settings import Settings
from .variables import without_keys

FOLDER = "/etc/corepy"
OVERLAY, OWN_COREFILE = f"{FOLDER}/overlay", f"{FOLDER}/Corefile"
PLUGINS_FOLDER = f"{FOLDER}/plugins"
WORD = re.compile(r'#.*|"(?:[^"\\]|\\.)*"|[^\s#]+')
"""A Corefile's comment, quoted word or plain word."""
_ADDED = "    # Added:"
_ZONE = re.compile(r"\S*[.:]")


@dataclass
class Content:
    files: dict[str, bytes]
    """By their paths in the pod."""
    keys: dict[str, str]
    """The secrets that were taken out of them, by the variables that stand in their place."""
    added_at: dict[int, str]
    """For a line of the overlay, where the user gave it."""
    names: dict[str, str]
    """For a path in the pod, the name by which the user knows that file."""


def make_content(settings: Settings, host: str | None) -> Content:
    """`host` is the address at which pods reach this machine."""
    files = {f"{PLUGINS_FOLDER}/{name}": data for name, data in sorted(settings.plugins.items())}
    scripts = [f"{PLUGINS_FOLDER}/{name}" for name in settings.plugins if name.endswith(".py")]
    lines = [
        "# Written by corepy up. Version 2.",
        "@all {",
        "    control {",
        "        objects",
        "    }",
    ]
    lines += ["    " + " ".join(["python", *scripts])] if scripts else []
    ingress = ["    ingress {", f"        host {host}", "    }"] if host else ["    ingress"]
    lines += ["}", "@main {", "    ready", *(ingress if settings.ingress else []), _ADDED]
    origins = {x: settings.origins.get(("added", x), f"--add {x!r}") for x in settings.added}
    content = Content(files, {}, {}, {})

    def add(texts: list[str], indent: str) -> None:
        for text in texts:
            for line in without_keys(text, content.keys).splitlines():
                lines.append(indent + line)
                content.added_at[len(lines)] = origins[text]

    # A directive's name has no dot or colon, and a server block's zone has.
    blocks = [text for text in settings.added if _ZONE.match(text.lstrip())]
    for text, origin in origins.items():
        _check_syntax(text, origin, is_block=text in blocks)
    add([text for text in settings.added if text not in blocks], "    ")
    lines.append("}")
    add(blocks, "")
    files[OVERLAY] = "".join(f"{line}\n" for line in lines).encode()
    if settings.corefile is not None:
        text = _without_loading(settings.corefile, settings.plugins)
        files[OWN_COREFILE] = without_keys(text, content.keys).encode()
    for (kind, name), origin in settings.origins.items():
        if kind != "added":
            content.names[f"{PLUGINS_FOLDER}/{name}" if name else OWN_COREFILE] = origin
    return content


def read_overlay(text: str) -> tuple[tuple[str, ...], bool]:
    """The added directives and blocks, and whether `ingress` is on. Version 1 has no marker."""
    lines = text.partition("@main {\n    ready\n")[2].splitlines()
    start = lines.index(_ADDED) + 1 if _ADDED in lines else int(lines[:1] == ["    ingress"])
    added: list[str] = []
    depth, indent = 0, "    "
    for line in lines[start:]:
        if indent and line == "}":  # the end of @main
            indent = ""
            continue
        words = [word for word in WORD.findall(line) if not word.startswith("#")]
        if words and not depth and words[0] != "{":
            added.append(line.removeprefix(indent))
        elif added:
            added[-1] += "\n" + line.removeprefix(indent)
        depth += words.count("{") - words.count("}")
    return tuple(added), any(line.startswith("    ingress") for line in lines[:start])


def loading_order(text: str) -> list[str]:
    """The plugin files in an overlay's own `python` line."""
    return re.findall(rf"{PLUGINS_FOLDER}/(\S+)", text.partition("@main")[0])


def _check_syntax(text: str, origin: str, *, is_block: bool) -> None:
    """On its own, so that a stray brace cannot take in the lines around it."""
    plain = re.sub(r"(?m)^\s*import\s.*", "errors", text)
    try:
        parsed = parse_corefile("--add", f"{plain}\n" if is_block else f". {{\n{plain}\n}}")
    except ConfigError as error:
        raise CommandError(f"{origin}: {error.cause}; write it as in a Corefile") from None
    if parsed.warnings:  # a mistake that passes in a whole file
        cause = parsed.warnings[0].partition(": ")[2].partition(",")[0].partition(";")[0]
        raise CommandError(f"{origin}: {cause}; write it as in a Corefile")
    blocks = parsed.blocks
    if not (blocks and all(block.last_line for block in blocks)) or (blocks[1:] and not is_block):
        raise CommandError(f"{origin}: give one directive, or a server block with its braces")


def _without_loading(text: str, files: Collection[str]) -> str:
    """Comment out `python` lines that load only these files, from where their author has them."""

    def replace(match: re.Match[str]) -> str:
        names = {posixpath.basename(word.strip('"')) for word in match[2].split()}
        shipped = names and all(fnmatch.filter(files, name) for name in names)
        return f"{match[1]}# {match[0].lstrip()}" if shipped else match[0]

    return re.sub(r"^([ \t]*)python[ \t]+([^#{}\n]+)(?=#|$)", replace, text, flags=re.MULTILINE)
