"""The files that `corepy up` gives its pods, and the check of them with the cluster's Corefile."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from corepy import ConfigError, Configuration, parse_corefile
from corepy.plugin.overlay import lay_over

from .check import check_corefile, refuse_empty
from .corefile import without_loading
from .errors import DeployError
from .mounts import Mounts
from .podfiles import pod_files
from .settings import PLUGINS_FOLDER
from .target import Target

FOLDER = posixpath.dirname(PLUGINS_FOLDER)
OVERLAY, OWN_COREFILE = f"{FOLDER}/overlay", f"{FOLDER}/Corefile"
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
    plugins: dict[str, bytes], added: list[str], corefile: str | None, *, ingress: bool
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
        files[OWN_COREFILE] = without_loading(corefile, plugins).encode()
    return Content(files, added_at, {})


def _check_syntax(text: str, *, is_block: bool) -> None:
    """On its own, so that a stray brace cannot take in the lines around it."""
    plain = re.sub(r"(?m)^\s*import\s.*", "errors", text)
    try:
        parsed = parse_corefile("--add", f"{plain}\n" if is_block else f". {{\n{plain}\n}}")
    except ConfigError as error:
        raise DeployError(f"--add {text!r}: {error.cause}; write it as in a Corefile") from None
    if parsed.warnings:  # a mistake that passes in a whole file
        cause = parsed.warnings[0].partition(": ")[2].partition(",")[0].partition(";")[0]
        raise DeployError(f"--add {text!r}: {cause}; write it as in a Corefile")
    blocks = parsed.blocks
    if not (blocks and all(block.last_line for block in blocks)) or (blocks[1:] and not is_block):
        raise DeployError(f"--add {text!r}: give one directive, or a server block with its braces")


def check_content(
    target: Target, mounts: Mounts, content: Content, *, has_packages: bool
) -> Configuration:
    """`has_packages`: the image may have packages for plugins that this machine lacks."""
    try:
        return _check(target, mounts, content, content.files)
    except DeployError as error:
        if not (has_packages and "ModuleNotFoundError" in str(error)):
            raise
        missing = str(error).partition(": ")[2].partition(";")[0]
    mounts.readable[PLUGINS_FOLDER] = False
    files = {path: data for path, data in content.files.items() if not path.endswith(".py")}
    configuration = _check(target, mounts, content, files)
    configuration.warnings = [
        *(w for w in configuration.warnings if PLUGINS_FOLDER not in w and "not checked" not in w),
        f"{missing} on this machine, so the plugin files are first tried in the pods. If one "
        "watches the cluster, install its packages here too: only then are its rights granted",
    ]
    return configuration


def _check(
    target: Target, mounts: Mounts, content: Content, files: dict[str, bytes]
) -> Configuration:
    mounts.files = {path: data for path, data in mounts.files.items() if path not in content.files}
    mounts.files |= files
    mounts.origins |= dict.fromkeys(files.keys() & {OVERLAY, OWN_COREFILE}, ("", ""))
    mounts.readable[FOLDER] = True
    name, key = mounts.corefile_origin(target)
    names = {target.flags().conf: f"{name}/{key}"} | content.names

    def overlay_line(match: re.Match[str]) -> str:
        text = content.added_at.get(int(match[1]))
        return "corepy's own line" if text is None else f"--add {text!r}"

    with pod_files(target, mounts) as pod:

        def as_known(message: str) -> str:
            message = pod.as_in_pod(message)
            for path, known in names.items():
                message = message.replace(f"{path}:", f"{known}:")
            return re.sub(rf"{OVERLAY}:(\d+)", overlay_line, message)

        try:
            corefile = parse_corefile(pod.corefile, checking=True)
            refuse_empty(corefile, pod)
            lay_over(corefile, parse_corefile(pod.root + OVERLAY, checking=True))
            configuration = check_corefile(target, mounts, pod, corefile)
        except ConfigError as error:
            raise DeployError(f"corepy cannot run this Corefile: {as_known(str(error))}") from None
        # The files are loaded into every block, and most blocks rightly use none of them.
        warnings = [w for w in configuration.warnings if "uses none of the plugins" not in w]
        configuration.warnings = list(map(as_known, warnings + _unused(configuration, pod.root)))
    return configuration


def _unused(configuration: Configuration, root: str) -> list[str]:
    loaded: dict[str, list[str]] = {}
    for name, origin in configuration.blocks[0].origins.items():
        if origin.startswith(root):
            loaded.setdefault(Path(origin).name, []).append(name)
    used = {plugin.name for plugin in configuration.plugins}
    return [
        f"no line uses the plugin in {file}; turn it on with --add {names[0]}"
        for file, names in loaded.items()
        if used.isdisjoint(names)
    ]
