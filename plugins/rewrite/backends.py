"""The warnings of a block that rewrites names and has nothing to answer them."""

from corepy import COREDNS_ORDER, Block, Directive, Plugin, Zones

from ..shared.blocks import OtherBlocks, title_of
from ..shared.interfaces import HostNames

_ANSWER_NOTHING = {*COREDNS_ORDER[: COREDNS_ORDER.index("template")], "transfer", "loop", "view"}
"""These stand before `rewrite`, or only pass on what it has rewritten."""


def warn_without_backend(rewrite: Plugin) -> None:
    block = rewrite.block
    if all(directive.name in _ANSWER_NOTHING for directive in block.source.directives):
        block.warn(
            rewrite.directive,
            "no plugin behind it in this block answers, so its queries get SERVFAIL, for a "
            "rewritten query does not go to another block; add a backend such as kubernetes or "
            "forward, or move the rule into the block that has one",
        )


def warn_of_other_block(block: Block, rule: Directive, new_name: str) -> None:
    """If the block has only an upstream for the new name, and another block has its zone."""
    other, directives = OtherBlocks(block).taking(new_name), block.source.directives
    if other is None or other.zones.match(new_name) == ".":
        return
    forwards = [x.args for x in directives if x.name == "forward"]
    comes_back = any(x.startswith(("127.", "::1", "[::1]")) for args in forwards for x in args)
    own_zones = Zones(zone for x in block.plugins for zone in x.zones or () if zone != ".")
    if (
        forwards
        and not comes_back
        and not own_zones.covers(new_name)
        and not _lists(block, new_name)
    ):
        block.warn(
            rule,
            f"a rewritten query stays in its block, so {new_name} never gets to {title_of(other)}; "
            f"add that block's backend for {other.zones.match(new_name)} to this one",
        )


def _lists(block: Block, name: str) -> bool:
    hosts = block.find(HostNames)
    return hosts is not None and name in hosts.names()
