"""A server that another program starts and steers, as `corepy run` and a test's DnsServer do."""

from typing import Protocol, runtime_checkable

from ..corefile.directive import Directive
from ..corefile.parser import Corefile
from ..corefile.values import format_address
from ..plugin.base import Block, Host
from ..plugin.transport import PLAIN
from ..server.lifecycle import Server

NOTHING_EXISTS = ". {\n    template ANY ANY {\n        rcode NXDOMAIN\n    }\n}\n"
LOOPBACK = "127.0.0.1"
_ACCESS = ("token_file", "allow_host")


@runtime_checkable
class Listening(Protocol):
    """`control`, once it has started."""

    address: tuple[str, int]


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
    return format_address(*host.configuration.blocks[0].require("control", Listening).address)


async def serve_until_exit(server: Server) -> None:
    host = server.host
    while not host.exit_wanted:
        await host.woken.wait()
        host.woken.clear()
        if host.reload_wanted:
            host.reload_wanted = False
            await server.reload()
