"""Plugins that the benchmark loads into corepy."""

import asyncio
import time

from corepy import Plugin


class PassThrough(Plugin):
    name = "pass_through"

    async def serve(self, request, next):
        self.last = request.client
        return await next(request)


class Stopwatch(Plugin):
    """Answers with the longest time for which the event loop did not come round."""

    name = "stopwatch"
    zones = ("stopwatch.test",)
    longest = 0.0

    def activate(self):
        self.block.spawn(self.watch())

    async def watch(self):
        while True:
            before = time.monotonic()
            await asyncio.sleep(0.002)
            self.longest = max(self.longest, time.monotonic() - before)

    async def serve(self, request, next):
        return request.reply(f"{request.name} 0 TXT {self.longest}")
