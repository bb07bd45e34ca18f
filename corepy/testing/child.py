"""The process behind a DnsServer. It reports its addresses, and runs until its input closes."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError
from ..corefile.parser import parse_corefile
from ..corefile.values import format_address
from ..plugin.base import Configuration, Host
from ..plugin.loader import build_configuration
from ..report.logs import log_to_stdout
from ..report.output import STDOUT
from ..server.lifecycle import Server

LOOPBACK = "127.0.0.1"


def load(text: str, host: Host) -> Configuration:
    """The Corefile, with `control` in every block, on loopback and on a port that is free."""
    path = Path("Corefile")
    corefile = parse_corefile(path, text)
    for source in corefile.blocks:
        given = [directive for directive in source.directives if directive.name == "control"]
        journal = [o for directive in given for o in directive.options if o.name == "journal"]
        control = Directive("control", [f"{LOOPBACK}:0"], journal, source.file, source.line)
        source.directives = [d for d in source.directives if d not in given] + [control]
    configuration = build_configuration(corefile, path, host=host)
    moved = (53, configuration.blocks[0].keys[0][1])
    for block in configuration.blocks:
        block.keys = [(zone, 0 if port in moved else port) for zone, port in block.keys]
        block.addresses = block.addresses or [LOOPBACK]
    return configuration


async def serve(text: str, report: int) -> None:
    server = Server(lambda host: load(text, host))
    host = server.host
    await server.start()
    try:
        assert host.configuration
        binding = next(iter(server.bindings.values()))
        control = format_address(*host.configuration.blocks[0].plugin("control").address)
        with open(report, "w") as parent:
            json.dump([binding.host, binding.port, control], parent)
        # The input also closes if the test run is killed, so no server is left behind.
        asyncio.get_running_loop().add_reader(sys.stdin, host.request_exit)
        while not host.exit_wanted:
            await host.woken.wait()
            host.woken.clear()
            if host.reload_wanted:
                host.reload_wanted = False
                await server.reload()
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
