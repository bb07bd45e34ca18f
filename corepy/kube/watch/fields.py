"""Keeping only some fields of an object."""

from collections.abc import Sequence
from functools import cache
from typing import Any

Tree = dict[str, Any] | None
"""For each field to keep, the Tree of what to keep in it. None keeps everything."""

_ALWAYS = ("apiVersion", "kind", "metadata.name", "metadata.namespace")


def field_tree(paths: Sequence[str]) -> Tree:
    return _tree(*paths, *_ALWAYS) if paths else None


@cache
def _tree(*paths: str) -> Tree:
    """Any dot may be part of a key, as in `data.hosts.txt`."""
    if "" in paths:
        return None
    below: dict[str, list[str]] = {}
    for steps in (path.split(".") for path in paths):
        for end in range(1, len(steps) + 1):
            below.setdefault(".".join(steps[:end]), []).append(".".join(steps[end:]))
    return {name: _tree(*rest) for name, rest in below.items()}


def only(value: Any, tree: Tree) -> Any:
    if tree is not None and isinstance(value, list):
        return [only(item, tree) for item in value]
    if tree is not None and isinstance(value, dict):
        return {
            name: only(value[name], below)
            for name, below in tree.items()
            if name in value and (below is None or isinstance(value[name], dict | list))
        }
    return value
