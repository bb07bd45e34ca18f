"""The two ways to a reader: connecting to it, and letting it connect."""

import asyncio
import logging
import socket
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic
from typing import Self

from corepy import Counter

from ..shared.http import listening_socket
from .frames import HANDSHAKE_SECONDS, handshake
from .queue import Queue
from .settings import Settings

MAX_READERS = 16
RETRY_SECONDS = 0.25, 10
"""The first pause before connecting again, and the longest."""
_CLOSE_SECONDS = 1
_REPORT_SECONDS = 10
_DROPPED = Counter(
    "corepy_dnstap_dropped_total", "dnstap messages dropped because a reader was slow or away."
).labels()


class Output:
    """Reloads share it, and the active configuration sets `settings`."""

    def __init__(self, settings: Settings, log: logging.Logger) -> None:
        self.settings, self._log = settings, log
        self._queues: list[Queue] = []
        self._streams: set[asyncio.Task[None]] = set()
        """The tasks whose reader is connected."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._reported = -inf

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for queue in self._queues:
            queue.close()
        if self._streams:
            await asyncio.wait(self._streams, timeout=_CLOSE_SECONDS)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def wants_more(self) -> bool:
        """Whether to encode the next message. Each full queue counts it as dropped."""
        full = sum(not queue.has_room(self.settings) for queue in self._queues)
        if full:
            _DROPPED.inc(full)
            if monotonic() >= self._reported + _REPORT_SECONDS:
                self._reported = monotonic()
                self._log.warning("dropping messages: %s is not being read", self.settings.socket)
        return full < len(self._queues)

    def send(self, payload: bytes) -> None:
        for queue in self._queues:
            if queue.has_room(self.settings):
                queue.add(payload)

    def _keep(self, task: asyncio.Task[None], among: set[asyncio.Task[None]]) -> None:
        among.add(task)
        task.add_done_callback(among.discard)

    async def _stream(
        self, queue: Queue, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        task = asyncio.create_task(queue.write_to(reader, writer))
        self._keep(task, self._streams)
        await task


class Dialer(Output):
    """Messages wait while the reader is away."""

    async def __aenter__(self) -> Self:
        self._queues.append(Queue())
        self._pause = 0.0
        self._keep(asyncio.create_task(self._stay_connected()), self._tasks)
        return self

    async def _stay_connected(self) -> None:
        while True:
            try:
                return await self._connect_and_stream()
            except (OSError, UnicodeError) as error:
                if not self._pause:
                    entry = "No connection to dnstap endpoint %s: %s"
                    self._log.error(entry, self.settings.socket, str(error) or "timed out")
            self._pause = min(2 * self._pause or RETRY_SECONDS[0], RETRY_SECONDS[1])
            await asyncio.sleep(self._pause)

    async def _connect_and_stream(self) -> None:
        address, tls = self.settings.address, self.settings.tls
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            if isinstance(address, str):
                reader, writer = await asyncio.open_unix_connection(address)
            else:
                host, port = address
                reader, writer = await asyncio.open_connection(host or "127.0.0.1", port, ssl=tls)
        try:
            await handshake(reader, writer)
            self._log.info("connected to %s", self.settings.socket)
            self._pause = 0
            await self._stream(self._queues[0], reader, writer)
        finally:
            writer.transport.abort()


class Listener(Output):
    """Each reader gets the messages from its handshake on."""

    async def __aenter__(self) -> Self:
        address = self.settings.address
        self._socket = (
            _bind_unix(address) if isinstance(address, str) else listening_socket(*address)
        )
        self._socket.setblocking(False)
        asyncio.get_running_loop().add_reader(self._socket, self._accept)
        return self

    async def __aexit__(self, *exception: object) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
        if isinstance(self.settings.address, str):
            Path(self.settings.address).unlink(missing_ok=True)
        await super().__aexit__()

    def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            connection, _ = self._socket.accept()
        except BlockingIOError:
            return
        except OSError:  # as when descriptors have run out, which must not make the loop spin
            loop.remove_reader(self._socket)
            self._keep(loop.create_task(self._accept_later()), self._tasks)
            return
        if len(self._tasks) >= MAX_READERS:
            connection.close()
        else:
            self._keep(loop.create_task(self._serve(connection)), self._tasks)

    async def _accept_later(self) -> None:
        await asyncio.sleep(RETRY_SECONDS[0])
        if self._socket.fileno() >= 0:
            asyncio.get_running_loop().add_reader(self._socket, self._accept)

    async def _serve(self, connection: socket.socket) -> None:
        loop, reader, queue = asyncio.get_running_loop(), asyncio.StreamReader(), Queue()
        with suppress(OSError):
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                transport, protocol = await loop.connect_accepted_socket(
                    lambda: asyncio.StreamReaderProtocol(reader), connection, ssl=self.settings.tls
                )
            try:
                await handshake(
                    reader, writer := asyncio.StreamWriter(transport, protocol, reader, loop)
                )
                self._queues.append(queue)
                self._log.info("a reader has connected to %s", self.settings.socket)
                await self._stream(queue, reader, writer)
            finally:
                self._queues = [other for other in self._queues if other is not queue]
                transport.abort()


def _bind_unix(path: str) -> socket.socket:
    """A socket file that nobody listens on is left from an earlier run."""
    with socket.socket(socket.AF_UNIX) as probe, suppress(FileNotFoundError, BlockingIOError):
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            if Path(path).is_socket():
                Path(path).unlink()
    return socket.create_server(path, family=socket.AF_UNIX)
