"""Keeping only some fields of an object."""

from collections.abc import Sequence
from typing import Any

Tree = dict[str, Any] | None
"""For each field to keep, the Tree of what to keep in it. None keeps everything."""

_ALWAYS = ("apiVersion", "kind", "metadata.name", "metadata.namespace")
_KEYS_WITH_DOTS = ("metadata.annotations.", "metadata.labels.")


def field_tree(paths: Sequence[str]) -> Tree:
    if not paths:
        return None
    tree: dict[str, Any] = {}
    # The longest first, so that `spec` replaces `spec.ports`.
    for path in sorted((*paths, *_ALWAYS), key=len, reverse=True):
        *parents, last = path.split(".", 2 if path.startswith(_KEYS_WITH_DOTS) else -1)
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = None
    return tree


def only(value: Any, tree: Tree) -> Any:
    if tree is not None and isinstance(value, list):
        return [only(item, tree) for item in value]
    if tree is not None and isinstance(value, dict):
        return {name: only(value[name], below) for name, below in tree.items() if name in value}
    return value
