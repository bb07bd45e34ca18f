"""pprof: stacks, a CPU profile and memory figures over HTTP, under /debug/pprof/."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from corepy import Directive, Plugin, parse_integer, run_between_queries

from ..shared.http import HttpHandler, serve_http, text_response
from . import memory, stacks
from .sampling import BlockProfile, UnavailableError, cpu_profile

if TYPE_CHECKING:
    from aiohttp import web

ROOT = "/debug/pprof"
MAX_SECONDS = 300
_PAGES = {
    "tasks": "Where the asyncio tasks wait. Also served as goroutine.",
    "threads": "What each thread is doing.",
    "profile?seconds=30": "Where the event loop spends CPU time, as folded stacks.",
    "block": "What has blocked the event loop, as folded stacks. Needs the option block.",
    "heap": "The process's memory, and its objects by type.",
    "allocs?seconds=30": "The lines that allocate memory in that time and keep it.",
}
Page = Callable[[int], Awaitable[str]]
"""Makes its text, given the seconds that were asked for."""


class Pprof(Plugin):
    name = "pprof"

    def __init__(self, directive: Directive) -> None:
        directive.expect(0, 1, "[ADDRESS]")
        self.address = directive.address(0, ("localhost", 6053))
        self._rate = 0
        for option in directive.known_options("block"):
            option.expect(0, 1, "[RATE]")
            self._rate = option.integer(0, 1, low=-(2**63))
        self._blocks: BlockProfile | None = None

    async def start(self) -> None:
        if self._rate > 0:
            make = partial(BlockProfile, self._rate / 1e9)
            self._blocks = await self.block.share(("pprof", self._rate), make)
        pages: dict[str, Page] = {
            "": self._index,
            "/": self._index,
            "/tasks": lambda _: run_between_queries(stacks.describe_tasks(asyncio.all_tasks())),
            "/threads": lambda _: run_between_queries(stacks.describe_threads()),
            "/profile": cpu_profile,
            "/block": self._block_profile,
            "/heap": lambda _: run_between_queries(memory.describe_heap()),
            "/allocs": memory.trace_allocations,
        }
        pages["/goroutine"] = pages["/tasks"]
        routes = {ROOT + path: _handler(ROOT + path, page) for path, page in pages.items()}
        self.address = await serve_http(self, self.address, routes)

    async def _index(self, seconds: int) -> str:
        return "".join(f"{ROOT}/{path:20} {meaning}\n" for path, meaning in _PAGES.items())

    async def _block_profile(self, seconds: int) -> str:
        if self._blocks is None:
            raise UnavailableError("nothing is recorded; add the option block to pprof")
        return self._blocks.folded()


def _handler(path: str, page: Page) -> HttpHandler:
    async def handle(request: "web.BaseRequest") -> "web.Response":
        if request.path != path:
            return text_response(f"Unknown profile; {ROOT}/ lists them\n", 404)
        try:
            seconds = parse_integer(request.query.get("seconds", "30"), 1, MAX_SECONDS)
        except ValueError as error:
            return text_response(f"seconds: {error}\n", 400)
        try:
            return text_response(await page(seconds))
        except UnavailableError as error:
            return text_response(f"{error}\n", 409)

    return handle
