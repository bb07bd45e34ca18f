"""Freeing old configurations without walking the whole heap, which would stop all queries.

All that exists at a reload is frozen, so the cycle collector leaves it alone. An old configuration
is taken apart block by block, and reference counts free most of it. What is left in cycles, as a
plugin file always is, is unfrozen object by object and collected by itself.
"""

import asyncio
import gc
import sys
from collections import deque
from ctypes import CDLL, PYFUNCTYPE, c_size_t, c_void_p, pythonapi
from operator import call
from types import ModuleType
from typing import Any
from weakref import ref

from ..plugin.base import Configuration, Host
from ..steps import Steps

_GROWTH = 2
"""All is collected once the heap, or what should be gone, has grown so many times."""
_WALKS = (10_000, 256), (100_000, sys.maxsize)
"""How many objects each may unfreeze, and the largest container that it enters.

An old plugin leads to the cluster's tables, so only what outlives the first walk gets the second.
"""
_BATCH = 256

_untrack = PYFUNCTYPE(None, c_void_p)(("PyObject_GC_UnTrack", pythonapi))
_track = PYFUNCTYPE(None, c_void_p)(("PyObject_GC_Track", pythonapi))


def collect_seldom() -> None:
    """Nearly all that a start makes is kept, so until `Collector` takes over, one look will do."""
    gc.freeze()
    gc.set_threshold(20_000, 1000)


def return_free_memory() -> None:
    """glibc keeps the buffers of the first listing, and Python's small objects cannot use them."""
    if trim := getattr(CDLL(None), "malloc_trim", None):
        trim(c_size_t(0))


class Collector:
    def __init__(self, host: Host) -> None:
        self._host, self._usual_blocks, self._usual_left = host, 0, 0
        self._modules = _modules()
        self._left: list[ref[Any]] = []
        """The parts of old configurations that are still in memory."""
        gc.freeze()
        gc.set_threshold(20_000, 2, 60)  # a young collection walks at most 80,000 objects

    def before_reload(self) -> None:
        gc.collect(1)  # or recent garbage would be frozen
        gc.freeze()

    def after_reload(self, succeeded: bool) -> list[Configuration]:
        """The configurations to free, once their plugins have stopped."""
        if succeeded:
            gc.freeze()
        self._modules |= _modules()
        unused = [x for x in self._host.configurations if x is not self._host.configuration]
        self._host.configurations -= set(unused)
        return unused

    def freeing(self, unused: list[Configuration]) -> Steps[None]:
        parts: list[ref[Any]] = []
        for configuration in unused:
            configuration.forget()
            while configuration.blocks:
                parts += _take_last_block(configuration)
                yield
        parts += [*map(ref, self._host.closed.values()), *self._take_unloaded()]
        self._host.closed.clear()
        gc.collect()  # what a failed reload has made
        for most, widest in _WALKS:
            if parts := _alive(parts):
                yield from self._unfreezing(deque(part() for part in parts), most, widest)
                gc.collect()
        self._left, blocks = _alive(self._left + parts), sys.getallocatedblocks()
        self._usual_blocks = self._usual_blocks or blocks
        self._usual_left = min(self._usual_left, len(self._left))
        if len(self._left) > _GROWTH * self._usual_left or blocks > _GROWTH * self._usual_blocks:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._left = _alive(self._left)
            self._usual_blocks, self._usual_left = sys.getallocatedblocks(), len(self._left)

    def _take_unloaded(self) -> list[ref[Any]]:
        """The plugin files that have left `sys.modules`."""
        before, self._modules = self._modules, _modules()
        unloaded = [module for key, module in before.items() if key not in self._modules]
        for module in unloaded:
            vars(module)["__self__"] = module  # so that it lasts for as long as its globals do
        return [ref(module) for module in unloaded]

    def _unfreezing(self, queue: deque[Any], most: int, widest: int) -> Steps[None]:
        """What the queue leads to, nearest first. The collector still decides what is garbage."""
        seen = {id(self._host), id(asyncio.get_running_loop()), *self._modules}
        seen |= {id(vars(module)) for module in self._modules.values()}
        while queue and most > 0:
            batch = []
            for item in [queue.popleft() for _ in range(min(len(queue), _BATCH))]:
                if gc.is_tracked(item) and id(item) not in seen and not _is_imported_class(item):
                    seen.add(id(item))
                    if len(referents := gc.get_referents(item)) <= widest:
                        batch.append(item)
                        queue += referents
            _unfreeze(batch)
            most -= len(batch)
            yield


def _is_imported_class(item: Any) -> bool:
    return issubclass(type(item), type) and getattr(item, "__module__", None) in sys.modules


def _modules() -> dict[int, ModuleType]:
    return {id(x): x for x in list(sys.modules.values()) if type(x) is ModuleType}


def _alive(parts: list[ref[Any]]) -> list[ref[Any]]:
    return list({id(x): part for part in parts if (x := part()) is not None}.values())


def _take_last_block(configuration: Configuration) -> list[ref[Any]]:
    block = configuration.blocks.pop()
    plugins, block.plugins, block.filter, block.prepare = block.plugins, [], None, None
    return [ref(item) for item in (block, *plugins)]


def _unfreeze(containers: list[Any]) -> None:
    """`gc.unfreeze` takes all or nothing, but an object that is tracked anew is young again.

    No Python code may run between the two calls: a thread that wrote to a dict would track it, and
    tracking it twice is fatal. So they are made from C, with no collection to run finalizers.
    """
    addresses = [id(item) for item in containers for _ in range(2)]
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        list(map(call, [_untrack, _track] * len(containers), addresses))
    finally:
        if was_enabled:
            gc.enable()
