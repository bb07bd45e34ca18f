"""Short ways to write and watch a `forward` under the Harness."""

import asyncio
import time

from corepy import collect_metrics
from corepy.server.pipeline import Pipeline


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


def receive_as_a_socket_does(monkeypatch):
    """Outside the test's task, so that a query to the Harness may begin in a light task."""
    receive = Pipeline.receive

    def from_the_loop(pipeline, data, peer, local, client):
        reply = receive(pipeline, data, peer, local, client)
        if reply is not None:
            client.deliver(reply, peer, local)

    def receive_soon(*arguments):
        asyncio.get_running_loop().call_soon(from_the_loop, *arguments)

    monkeypatch.setattr(Pipeline, "receive", receive_soon)
