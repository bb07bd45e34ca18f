"""Freeing old configurations without walking the whole heap, which would stop all queries.

What exists after a start or a reload is frozen, so the cycle collector leaves it alone. An old
configuration is taken apart block by block, and reference counts free it. A full collection is
only for what that leaves: so built-in plugins are in no cycle once they have stopped.
"""

import gc
import sys
from typing import Any
from weakref import ref

from ..plugin.base import Configuration, Host
from ..plugin.registry import BUILT_IN
from ..steps import Steps

_GROWTH = 2
"""Cycles that nothing here knows of are collected once the heap has grown so many times."""


class Collector:
    def __init__(self, host: Host) -> None:
        self._host, self._usual_blocks = host, 0
        gc.freeze()
        gc.set_threshold(20_000, 2, 60)  # a young collection walks at most 80,000 objects

    def before_reload(self) -> None:
        """Or recent garbage would be frozen with the new configuration."""
        gc.collect(1)

    def after_reload(self, succeeded: bool) -> list[Configuration]:
        """The configurations to free, once their plugins have stopped."""
        if succeeded:
            gc.freeze()
        unused = [x for x in self._host.configurations if x is not self._host.configuration]
        self._host.configurations -= set(unused)
        return unused

    def freeing(self, unused: list[Configuration], are_frozen: bool) -> Steps[None]:
        expected_gone: list[ref[Any]] = []
        for configuration in unused:
            configuration.forget()
            while configuration.blocks:
                expected_gone += self._take_last_block(configuration)
                yield
        in_use = self._host.configuration.blocks if self._host.configuration else []
        classes = {cls for block in in_use for cls in block.classes.values()}
        left = [*self._host.closed.values(), *(gone() for gone in expected_gone)]
        has_cycles = any(x is not None and not (isinstance(x, type) and x in classes) for x in left)
        left.clear()
        self._host.closed.clear()
        blocks = sys.getallocatedblocks()
        self._usual_blocks = self._usual_blocks or blocks
        if has_cycles and not are_frozen:
            gc.collect()
        elif has_cycles or blocks > _GROWTH * self._usual_blocks:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._usual_blocks = sys.getallocatedblocks()

    @staticmethod
    def _take_last_block(configuration: Configuration) -> list[ref[Any]]:
        """A class from a plugin file keeps that file's globals, and is always in a cycle."""
        block = configuration.blocks.pop()
        loaded = [cls for name, cls in block.classes.items() if block.origins[name] != BUILT_IN]
        plugins, block.plugins, block.filter, block.prepare = block.plugins, [], None, None
        return [ref(item) for item in (block, *plugins, *loaded)]
