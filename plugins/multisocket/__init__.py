"""multisocket [COUNT]: several sockets on each address, which other processes may share."""

import os

from corepy import Directive, Plugin

MAX_OPENED = 16
"""More would only cost memory: one event loop reads them all."""


class Multisocket(Plugin):
    name = "multisocket"

    def __init__(self, directive: Directive) -> None:
        directive.expect(0, 1, "[COUNT]")
        count = directive.integer(0, min(_processors(), MAX_OPENED), low=1, high=1024)
        if count > MAX_OPENED:
            self.block.warn(directive, f"corepy opens {MAX_OPENED} sockets, not {count}")
        self.block.socket_count = min(count, MAX_OPENED)

    def link(self) -> None:
        ours = {address for address, _ in self.block.served()}
        blocks = self.block.configuration.blocks
        for earlier in blocks[: blocks.index(self.block)]:
            shared = [address for address, _ in earlier.served() if address in ours]
            if shared and earlier.socket_count != self.block.socket_count:
                place = f"{earlier.source.file}:{earlier.source.line}"
                message = f"it has no effect on {shared[0]}, where the block at {place} comes first"
                self.block.warn(self.directive, message)
                return


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
