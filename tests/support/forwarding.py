"""Short ways to write and watch a `forward` under the Harness."""

import asyncio
import time

from corepy import collect_metrics


def forward(*upstreams, options="", zone=".", plugins=""):
    """A Corefile. Options and other plugins are separated by semicolons."""
    lines = f"{plugins}; forward {zone} {' '.join(map(str, upstreams))} {{; {options}; }}"
    return f". {{; {lines}; }}".replace(";", "\n")


def counted(name, *labels):
    """A counter's value in this process."""
    return next(m for m in collect_metrics() if m.name == name).labels(*labels).value


async def soon(check, seconds=15):
    """Like `eventually`, while the event loop runs."""
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.01)
