"""The process behind a DnsServer. It reports its addresses, and runs until its input closes."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError
from ..corefile.parser import Corefile, parse_corefile
from ..corefile.values import format_address
from ..plugin.base import Block, Configuration, Host
from ..plugin.loader import build_configuration
from ..plugin.transport import PLAIN
from ..report.logs import log_to_stdout
from ..report.output import STDOUT
from ..server.lifecycle import Server

LOOPBACK = "127.0.0.1"
_ACCESS = ("token_file", "allow_host")


def put_under_control(corefile: Corefile, *more: Directive) -> None:
    """Give each block `control`, with these further options, on a free port of loopback."""
    for source in corefile.blocks:
        given = [directive for directive in source.directives if directive.name == "control"]
        kept = [o for directive in given for o in directive.options if o.name not in _ACCESS]
        options = {option.name: option for option in (*kept, *more)}.values()
        control = Directive("control", [f"{LOOPBACK}:0"], list(options), source.file, source.line)
        source.directives = [d for d in source.directives if d not in given] + [control]


def move_to_port(blocks: list[Block], new: int) -> list[Block]:
    """Serve there what was on port 53 or on the first port of plain DNS. Returns those blocks."""
    plain = [(b, at) for b in blocks for at, scheme in enumerate(b.schemes) if scheme == PLAIN]
    old = {53, *(block.keys[at][1] for block, at in plain[:1])}
    moved = []
    for block, at in plain:
        zone, port = block.keys[at]
        if port in old:
            block.keys[at] = zone, new
            moved.append(block)
    return moved


def control_address(host: Host) -> str:
    assert host.configuration
    return format_address(*host.configuration.blocks[0].plugin("control").address)


async def serve_until_exit(server: Server) -> None:
    host = server.host
    while not host.exit_wanted:
        await host.woken.wait()
        host.woken.clear()
        if host.reload_wanted:
            host.reload_wanted = False
            await server.reload()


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
