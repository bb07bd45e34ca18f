"""The warning of a block that rewrites names and has nothing to answer them."""

from corepy import COREDNS_ORDER, Plugin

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
