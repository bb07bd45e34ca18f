"""Whether the blocks of a Corefile can share their addresses."""

from ..corefile.errors import ConfigError
from ..corefile.values import format_address
from .base import Block
from .transport import Address, load_transport


def check_addresses(blocks: list[Block]) -> None:
    sharing: dict[Address, dict[Block, None]] = {}
    taken: dict[tuple[Address, str], Block] = {}
    for block in blocks:
        for address, zone in block.served():
            if earlier := taken.get((address, zone)):
                cause = f"{zone} on {_port_of(address)} is served by {_place_of(earlier)} too"
                raise _error(block, cause, "merge the blocks, or give the first a view")
            if block.filter is None:
                taken[address, zone] = block
            sharing.setdefault(address, {})[block] = None
    sockets: dict[tuple[str, int, int], tuple[Address, Block]] = {}
    for address, (first, *others) in sharing.items():
        transport = load_transport(address.scheme)
        for kind in transport.socket_kinds if address.port else ():
            rival, owner = sockets.setdefault((address.host, address.port, kind), (address, first))
            if rival != address:
                cause = f"{address.scheme}:// cannot have {_port_of(address)}"
                cause += f", which {_place_of(owner)} takes for {rival.scheme}://"
                raise _error(first, cause, "give one of them another port")
        transport.check([first, *others])


def _port_of(address: Address) -> str:
    return format_address(address.host, address.port)


def _place_of(block: Block) -> str:
    return f"{block.source.file}:{block.source.line}"


def _error(block: Block, cause: str, fix: str) -> ConfigError:
    return ConfigError(block.source.file, block.source.line, cause, fix)
