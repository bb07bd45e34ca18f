"""Two go-betweens for the real API server, to make the faults that it cannot make by itself."""

import asyncio
import contextlib
import ssl
import threading
import time
from dataclasses import dataclass, field

import aiohttp
import pytest
from aiohttp import web

from tests.support.server import free_port


class _Background:
    """A server on a loopback port, with an event loop in a thread of its own."""

    def __init__(self):
        self.port = free_port()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._open())
        return self

    def __exit__(self, *exception):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)


class Relay(_Background):
    """Passes TCP on to `target`, a port, until it is told otherwise."""

    def __init__(self, target):
        super().__init__()
        self.target = target
        self.url = f"https://127.0.0.1:{self.port}"
        self._links = set()
        self._silenced = set()

    @property
    def connections(self):
        return len(self._links)

    def cut(self):
        """Break every connection, and refuse new ones."""
        self._run(self._close())

    def restore(self):
        self._run(self._open())

    def drop(self):
        """Break every connection, but go on accepting new ones."""
        self._run(self._drop())

    def silence(self):
        """Leave today's connections open but let nothing through, not even their end."""
        self._silenced.update(list(self._links))

    async def _open(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", self.port)

    async def _close(self):
        self._server.close()
        await asyncio.sleep(0.01)  # A connection that was just accepted has no task yet.
        await self._drop()

    async def _drop(self):
        links = list(self._links)
        for task in links:
            task.cancel()
        await asyncio.gather(*links, return_exceptions=True)

    async def _link(self, reader, writer):
        link, writers = asyncio.current_task(), [writer]
        self._links.add(link)
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
            writers.append(far_writer)
            await asyncio.gather(
                self._copy(link, reader, far_writer), self._copy(link, far_reader, writer)
            )
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self._links.remove(link)
            for each in writers:
                each.transport.abort()

    async def _copy(self, link, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if link not in self._silenced:
                    writer.write(data)
                    await writer.drain()
        if link not in self._silenced:
            writer.close()


@dataclass
class Call:
    resource: str
    query: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def verb(self):
        return "watch" if "watch" in self.query else "list"


class Gateway(_Background):
    """Passes plain HTTP on with a token, as `kubectl proxy` does, and notes each call.

    If `intercept(call)` returns an aiohttp response, that is sent instead. With `splicing`, a watch
    stays open while the API server is away, and goes on with the same request once it is back.
    """

    def __init__(self, cluster, token):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.calls = []
        self.splicing = False
        self.intercept = lambda call: None
        self._cluster, self._token = cluster, token
        self._watches = {}

    @property
    def watches(self):
        """The resources that are being watched, sorted."""
        return sorted(call.resource for call, _ in list(self._watches.values()))

    def calls_to(self, verb, resource):
        return [call for call in self.calls if (call.verb, call.resource) == (verb, resource)]

    def inject(self, resource, line):
        """Add a line to the open watches of a resource."""
        for call, response in list(self._watches.values()):
            if call.resource == resource:
                self._run(response.write(line + b"\n"))

    def break_watches(self):
        for transport in list(self._watches):
            self._loop.call_soon_threadsafe(transport.abort)

    async def _open(self):
        tls = ssl.create_default_context(cafile=self._cluster.ca)
        self._session = aiohttp.ClientSession(
            self._cluster.url,
            read_bufsize=1 << 23,  # a line may be twice as long
            connector=aiohttp.TCPConnector(ssl=tls, resolver=aiohttp.ThreadedResolver()),
            headers={"Authorization": f"Bearer {self._token}"},
        )
        server = web.Server(self._pass_on, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _close(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _pass_on(self, request):
        call = Call(request.path.rpartition("/")[2], dict(request.query), dict(request.headers))
        self.calls.append(call)
        if (instead := self.intercept(call)) is not None:
            return instead
        async with self._session.get(request.path, params=call.query) as real:
            if call.verb == "list" or real.status != 200:
                return web.json_response(body=await real.read(), status=real.status)
            response, transport = web.StreamResponse(), request.transport
            await response.prepare(request)
            self._watches[transport] = (call, response)
            try:
                await self._copy(real, response)
            except aiohttp.ClientPayloadError:
                if not self.splicing:
                    raise
                await self._splice(request, response)
            finally:
                del self._watches[transport]
            return response

    async def _copy(self, real, response):
        while line := await real.content.readline():
            await response.write(line)

    async def _splice(self, request, response):
        while True:
            with contextlib.suppress(aiohttp.ClientError):
                async with self._session.get(request.path, params=request.query) as real:
                    if real.status == 200:
                        return await self._copy(real, response)
            await asyncio.sleep(0.1)


@pytest.fixture
def relay(cluster):
    """A TCP relay to the shared cluster."""
    with Relay(cluster.port) as started:
        yield started


@pytest.fixture
def gateway(cluster):
    """An HTTP gateway to the shared cluster."""
    with Gateway(cluster, cluster.reader_token) as started:
        yield started
