"""Reading what -f names: files, folders, standard input, Kustomize folders and Helm charts."""

import sys
from collections.abc import Sequence
from pathlib import Path

from corepy import ConfigError, decode_text, run_at_once
from corepy.kube.manifests.derive import derive
from corepy.kube.manifests.files import SUFFIXES, is_folder, read_file, read_objects
from corepy.kube.manifests.render import find_parts, render_all, title_of
from corepy.kube.model import Object

from .facts import Facts

_MAX_INPUT = 64 << 20


def read_manifests(names: Sequence[str], namespace: str | None) -> Facts:
    items: list[Object] = []
    texts: dict[str, str] = {}
    rendered: dict[str, Path] = {}
    for name in dict.fromkeys(names):
        if name == "-":
            texts["stdin"] = decode_text(sys.stdin.buffer.read(_MAX_INPUT + 1), "stdin", _MAX_INPUT)
            items += run_at_once(read_objects(texts["stdin"], "stdin"))
            continue
        markers, files = find_parts(Path(name))
        for marker, text, made in render_all(markers, namespace or "default"):
            texts[title_of(marker)], rendered[title_of(marker)] = text, marker
            items += made
        for path in files:
            items += run_at_once(read_file(path))
    if not items:  # As when the command before a pipe has failed.
        fix = f"in a folder, only {', '.join(SUFFIXES)} files are read"
        name = "stdin" if names[0] == "-" else names[0]
        raise ConfigError(name, 0, "there is no object in it", fix if is_folder(Path(name)) else "")
    inventory = run_at_once(derive(items, namespace or "default"))
    given = namespace is not None
    facts = Facts(inventory, namespace or "default", given, texts=texts, rendered=rendered)
    if facts.is_empty:
        facts.unchecked.append("the manifests hold no Service or workload")
    return facts
