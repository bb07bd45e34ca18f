"""Run in a pod, beside its server: a second one with edited plugin files, and the self-test.

It is a process of its own, so a plugin that hangs or crashes harms no query. Its input is a `Trial`
as one line of JSON.
"""

import asyncio
import os
import re
import resource
import signal
import sys
from pathlib import Path

import msgspec
import uvloop

from corepy import Configuration, Host, build_configuration, parse_corefile
from corepy.plugin.overlay import lay_over
from corepy.server.lifecycle import Server
from corepy_plugins.shared.selftest import SelfTest

PASSED = "The trial has passed."
"""It prints this. An exit code would not do, for a plugin may exit with any."""
_LEFT_OUT = ("control", "health", "loop", "pprof", "prometheus", "ready", "reload")
"""They have the running server's ports, or speak for it."""


class Trial(msgspec.Struct):
    corefile: str
    overlay: str
    folder: str
    """Of the running plugin files."""
    files: dict[str, bytes]
    scratch: str
    """The folder for those."""
    memory: int | None
    """The container's limit."""
    seconds: int = 10


def main() -> None:
    trial = msgspec.json.decode(sys.stdin.buffer.readline(), type=Trial)
    signal.alarm(trial.seconds)
    if trial.memory:  # Past the limit, the kernel may kill the running server too.
        pages = sum(int(x.read_text().split()[1]) for x in Path("/proc").glob("[0-9]*/statm"))
        spare = max(1, (trial.memory - pages * resource.getpagesize()) * 3 // 4)  # 0 is no limit
        resource.setrlimit(resource.RLIMIT_DATA, (spare, spare))
    Path(trial.scratch).mkdir(exist_ok=True)
    for name, data in trial.files.items():
        Path(trial.scratch, name).write_bytes(data)
    print(uvloop.run(_problem(trial)) or PASSED, flush=True)
    os._exit(0)  # A plugin's thread must not hold it up.


def _load(trial: Trial, host: Host) -> Configuration:
    corefile, text = parse_corefile(trial.corefile), Path(trial.overlay).read_text()
    lay_over(corefile, parse_corefile(trial.overlay, text.replace(trial.folder, trial.scratch)))
    for block in corefile.blocks:
        block.keys = [re.sub(r"(:\d*)?$", ":0", key, count=1) for key in block.keys]
        block.directives = [use for use in block.directives if use.name not in _LEFT_OUT]
    return build_configuration(corefile, trial.corefile, host=host)


async def _problem(trial: Trial) -> str:
    server = Server(lambda host: _load(trial, host))
    try:
        await server.start()
        configuration = server.host.configuration
        assert configuration
        while not all(plugin.ready() for plugin in configuration.plugins):
            await asyncio.sleep(0.02)
        return await SelfTest().problem(configuration)
    finally:
        await server.stop()


if __name__ == "__main__":
    main()
