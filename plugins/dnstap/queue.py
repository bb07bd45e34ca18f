"""The messages that wait for one reader. No query ever waits for it."""

import asyncio
from collections import deque
from contextlib import suppress

from .frames import STOP, data_frame
from .settings import Settings

_GATHER_SECONDS = 0.005
_BATCH = 256


class Queue:
    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._changed = asyncio.Event()
        self._closed = False

    def has_room(self, settings: Settings) -> bool:
        return len(self._frames) < settings.max_messages and self._bytes < settings.max_bytes

    def add(self, payload: bytes) -> None:
        self._frames.append(frame := data_frame(payload))
        self._bytes += len(frame)
        self._changed.set()

    def close(self) -> None:
        """Let `write_to` end the stream when all that waits is written."""
        self._closed = True
        self._changed.set()

    async def write_to(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Until the queue is closed. If the reader leaves before that, an OSError."""
        leaving = asyncio.create_task(_until_heard(reader))
        leaving.add_done_callback(lambda _: self._changed.set())
        try:
            while self._frames or not self._closed:
                if leaving.done() or writer.is_closing():
                    raise ConnectionError("it closed the connection")
                if self._frames:
                    writer.write(self._take_batch())
                    await writer.drain()
                    continue
                self._changed.clear()
                await self._changed.wait()
                await asyncio.sleep(_GATHER_SECONDS)
            if not writer.is_closing():
                writer.write(STOP)
            await leaving
        finally:
            leaving.cancel()

    def _take_batch(self) -> bytes:
        batch = b"".join([self._frames.popleft() for _ in range(min(_BATCH, len(self._frames)))])
        self._bytes -= len(batch)
        return batch


async def _until_heard(reader: asyncio.StreamReader) -> None:
    """After the handshake, a reader has nothing to say but goodbye."""
    with suppress(OSError):
        await reader.read(1024)
