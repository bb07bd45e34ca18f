"""debug: log debug entries, in the whole process, while any block has this directive."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from corepy import Directive, Plugin

from ..shared.repeats import first_use


class Debug(Plugin):
    name = "debug"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        first_use(self).expect(0)

    async def start(self) -> None:
        await self.block.share("debug logging", _debug_logging)


@asynccontextmanager
async def _debug_logging() -> AsyncIterator[None]:
    logger = logging.getLogger("corepy")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(level)
