"""Which server block a name belongs to. A query meets the plugins of that block alone."""

from corepy import Block, Zones


class OtherBlocks:
    """The blocks on the same port as one block, which take some names from it."""

    def __init__(self, block: Block) -> None:
        ports = {port for _, port in block.keys}
        self._blocks = {
            zone: other
            for other in block.configuration.blocks
            if other is not block and not other.view and other.addresses == block.addresses
            for zone, port in other.keys
            if port in ports and zone not in block.zones
        }
        self._zones = Zones([*block.zones, *self._blocks])

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def taking(self, name: str) -> Block | None:
        return self._blocks.get(self._zones.match(name) or "")


def title_of(block: Block) -> str:
    return f"the block {' '.join(block.source.keys)} on line {block.source.line}"
