"""The process behind a DnsServer. It reports its addresses, and runs until its input closes."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from ..control.embedded import (
    LOOPBACK,
    control_address,
    move_to_port,
    put_under_control,
    serve_until_exit,
)
from ..corefile.errors import ConfigError
from ..corefile.parser import parse_corefile
from ..plugin.base import Configuration, Host
from ..plugin.loader import build_configuration
from ..report.logs import log_to_stdout
from ..report.output import STDOUT
from ..server.lifecycle import Server


def load(text: str, host: Host) -> Configuration:
    """The Corefile, with `control` in every block, on loopback and on a port that is free."""
    path = Path("Corefile")
    corefile = parse_corefile(path, text)
    put_under_control(corefile)
    configuration = build_configuration(corefile, path, host=host)
    move_to_port(configuration.blocks, 0)
    for block in configuration.blocks:
        block.addresses = block.addresses or [LOOPBACK]
    return configuration


async def serve(text: str, report: int) -> None:
    server = Server(lambda host: load(text, host))
    host = server.host
    host.is_temporary = True
    await server.start()
    try:
        binding = next(iter(server.bindings.values()))
        with open(report, "w") as parent:
            json.dump([binding.host, binding.port, control_address(host)], parent)
        # The input also closes if the test run is killed, so no server is left behind.
        asyncio.get_running_loop().add_reader(sys.stdin, host.request_exit)
        await serve_until_exit(server)
    finally:
        await server.stop()


def main() -> None:
    log_to_stdout()
    try:
        uvloop.run(serve(json.loads(sys.stdin.readline()), int(sys.argv[1])))
    except ConfigError as error:
        sys.exit(str(error))
    finally:
        STDOUT.flush()


if __name__ == "__main__":
    main()
