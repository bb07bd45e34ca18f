"""What the process's memory holds."""

import asyncio
import gc
import sys
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

from corepy import Steps

from .sampling import UnavailableError, one_at_a_time

MAX_ROWS = 50
MAX_TRACE_BYTES = 4 << 20
"""Tracing ends early when its own tables are this large."""
_SIZES = {"VmRSS": "resident now", "VmHWM": "resident at most"}


def describe_heap() -> Steps[str]:
    counts, sizes = Counter[type](), Counter[type]()
    for item in gc.get_objects():
        counts[kind := type(item)] += 1
        with suppress(Exception):  # a class may define its own size
            sizes[kind] += sys.getsizeof(item)
        yield
    rows = [
        f"{size:12} {counts[kind]:9}  {kind.__module__}.{kind.__qualname__}"
        for kind, size in sizes.most_common(MAX_ROWS)
    ]
    heading = f"\nContainers made since the last start or reload:\n{'bytes':>12} {'count':>9}  type"
    blocks = f"allocated blocks: {sys.getallocatedblocks()}"
    return "\n".join([*_process_sizes(), blocks, heading, *rows, ""])


def _process_sizes() -> list[str]:
    try:
        lines = Path("/proc/self/status").read_text().splitlines()
    except OSError:
        return []
    fields = (line.partition(":") for line in lines)
    return [f"{_SIZES[name]}: {value.strip()}" for name, _, value in fields if name in _SIZES]


async def trace_allocations(seconds: int) -> str:
    with one_at_a_time():
        if tracemalloc.is_tracing():
            raise UnavailableError("something else in this process uses tracemalloc")
        tracemalloc.start()
        try:
            tenths = 0
            while tenths < seconds * 10 and tracemalloc.get_tracemalloc_memory() < MAX_TRACE_BYTES:
                await asyncio.sleep(0.1)
                tenths += 1
            snapshot = tracemalloc.take_snapshot()
        finally:
            tracemalloc.stop()
    lines = snapshot.statistics("lineno")[:MAX_ROWS]
    rows = [f"{line.size:12} {line.count:9}  {line.traceback[0]}" for line in lines]
    heading = f"Allocated in {tenths / 10} s and still in use:\n{'bytes':>12} {'blocks':>9}  line"
    return "\n".join([heading, *rows, ""])
