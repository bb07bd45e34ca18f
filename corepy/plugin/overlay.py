"""An overlay: lines that are laid over a Corefile, which stays as its owner has it.

It is itself a Corefile. The directives of its `@all` block go into every server block, those of
`@main` into the blocks that serve the root zone or have `kubernetes`, and any other block is added.
"""

import re
from copy import deepcopy
from pathlib import Path

from ..corefile.directive import Directive
from ..corefile.parser import Corefile, ServerBlock, parsing_corefile
from ..corefile.watching import Sources
from ..steps import Steps, run_at_once
from .base import Configuration, Host
from .loader import blaming, building
from .registry import installed_plugins, load_installed

_ROOT_ZONE = re.compile(r"(\w+://)?\.?(:\d+)?")
_SELECTORS = (["@all"], ["@main"])


def loading_with_overlay(
    path: str | Path, text: str | None, overlay: str | Path, *, port: int, host: Host
) -> Steps[Configuration]:
    """`loading`, for a Corefile with an overlay. A reload follows both files."""
    host.sources = Sources()
    corefile = yield from parsing_corefile(path, text, sources=host.sources)
    yield from _laying_over(corefile, (yield from parsing_corefile(overlay, sources=host.sources)))
    return (yield from building(corefile, path, port, host))


def lay_over(corefile: Corefile, overlay: Corefile) -> None:
    run_at_once(_laying_over(corefile, overlay))


def _laying_over(corefile: Corefile, overlay: Corefile) -> Steps[None]:
    corefile.warnings += overlay.warnings
    corefile.unfinished += overlay.unfinished
    main = list(filter(_is_main, corefile.blocks))
    for layer in (layer for layer in overlay.blocks if layer.keys not in _SELECTORS):
        if same := [block for block in corefile.blocks if block.keys == layer.keys]:
            yield from _add(layer, same)
        else:
            corefile.blocks.append(layer)
    # Last to first, since each is put in front.
    for layer in reversed([layer for layer in overlay.blocks if layer.keys in _SELECTORS]):
        yield from _add(layer, corefile.blocks if layer.keys == ["@all"] else main)


def _is_main(block: ServerBlock) -> bool:
    has_cluster = any(directive.name == "kubernetes" for directive in block.directives)
    return has_cluster or any(map(_ROOT_ZONE.fullmatch, block.keys))


def _add(layer: ServerBlock, blocks: list[ServerBlock]) -> Steps[None]:
    """New lines go first, so that a `forward` or `rewrite` is tried before the Corefile's."""
    for block in blocks:
        yield
        for added in reversed(deepcopy(layer.directives)):
            uses = [use for use in block.directives if use.name == added.name]
            if any(_shape(use) == _shape(added) for use in uses):
                continue
            if uses and not _stands_beside(added, uses[0]):
                block.directives[block.directives.index(uses[0])] = _merged(uses[0], added)
            else:
                block.directives.insert(0, added)


def _stands_beside(added: Directive, use: Directive) -> bool:
    """Whether these are two uses, each with arguments, of a plugin that takes several."""
    if not (added.args and use.args):
        return False
    if added.name not in installed_plugins():
        return True  # a plugin file's, which is not loaded yet
    with blaming(added):
        return load_installed(added.name).repeatable


def _merged(use: Directive, added: Directive) -> Directive:
    known = list(map(_shape, _options(use)))
    options = [*_options(use), *(new for new in _options(added) if _shape(new) not in known)]
    source = added if added.args else use
    return Directive(use.name, source.args, options, source.file, source.line, source.last_line)


def _options(directive: Directive) -> list[Directive]:
    """Those of a copy: `options` counts as the plugin having read them."""
    return deepcopy(directive).options


def _shape(directive: Directive) -> tuple[object, ...]:
    return directive.name, directive.args, list(map(_shape, _options(directive)))
