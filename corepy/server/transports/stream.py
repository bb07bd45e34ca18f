"""A client's TCP socket, with a proxy's header and TLS taken off, for any protocol on top."""

import asyncio
import ssl
from time import monotonic
from typing import cast

from . import tls
from .connections import WRITE_BUFFER, Connection, ConnectionGroup


class StreamConnection(Connection, asyncio.BufferedProtocol):
    """A subclass gets the client's bytes in `take`, and sends with `write`."""

    # Defaults stand here, so that a connection for one query does not pay for setting them.
    _tls: tls.TlsSession | None = None
    _is_bare = False
    """There is nothing to take off, or nothing more."""
    _early = b""
    """What came before the connection had a place, or before the end of a proxy's header."""
    _writable: asyncio.Event | None = None
    _reading, _finished = True, False

    def __init__(self, group: ConnectionGroup, context: ssl.SSLContext | None = None) -> None:
        Connection.__init__(self, group)
        self._context = context
        self._proxy_headers = self.binding.router.proxy_headers
        self._unsent = bytearray()
        self._read_buffer = group.all.read_buffer

    def take(self, data: bytes) -> None:
        raise NotImplementedError

    def proceed(self) -> None:
        """The socket takes data. Go on with what had to wait, and call `read_on` if it is due."""
        self.read_on(True)

    def before_close(self) -> None:
        """The last chance to `write`, as when a protocol announces its end."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.peer, name = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if not self.peer or not name:
            self._transport.abort()
            return
        self._transport.set_write_buffer_limits(WRITE_BUFFER)
        self.local = self.binding.local_address("tcp", name[0])
        self.group.add(self)
        self._is_bare = not (self._context or self._proxy_headers or self in self.group.waiting)

    def connection_lost(self, exc: Exception | None) -> None:
        self.group.remove(self)
        self.release()

    def disconnect(self) -> None:
        self._transport.abort()
        self.release()

    def release(self) -> None:
        """Free all buffers, for running queries may keep the object alive."""
        self._tls, self._early = None, b""
        self._unsent.clear()
        if self._writable:
            self._writable.set()
            self._writable = None

    def buffered(self) -> int:
        size = len(self._unsent) + self._transport.get_write_buffer_size()
        if self._is_bare:
            return size
        return size + len(self._early) + (self._tls.undecrypted if self._tls else 0)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = self._read_buffer[:nbytes].tobytes()
        if self._is_bare:
            self.take(data)
        else:
            self._unwrap(data)

    def _unwrap(self, data: bytes) -> None:
        data, self._early = self._early + data, b""
        try:
            if self in self.group.waiting:
                self._early = data
                self.read_on(False)
            elif self._proxy_headers is None:
                self._decrypt(data)
            elif found := self._proxy_headers.read_stream(data, self.peer):
                data, self.peer, asked = found
                self.local = self.binding.local_address("tcp", asked or self.local.address)
                self._proxy_headers = None
                self._decrypt(data)
            else:
                self._early = data
        except ValueError:
            self.abort("protocol")
        self.account()

    def _decrypt(self, data: bytes) -> None:
        if self._context is None:
            self._is_bare = True
            self.take(data)
            return
        if self._tls is None:
            self._tls = tls.TlsSession(self._context)
            self.overhead += tls.OVERHEAD
        session = self._tls
        try:
            data = session.decrypt(data)
        except ssl.SSLError:
            self._send(session.output())  # the alert that tells the client why
            self._finished = self.ending = True
            self.read_on(False)
            self._close()
            return
        self._send(session.output())
        if data:
            self.take(data)
        if session.peer_closed:
            self.end()

    def eof_received(self) -> bool:
        self.end()
        return True

    def read_on(self, wanted: bool) -> None:
        if wanted != self._reading and not self._transport.is_closing():
            self._reading = wanted
            (self._transport.resume_reading if wanted else self._transport.pause_reading)()

    def write(self, data: bytes) -> None:
        if self.closed or self._finished:
            return
        if self._tls or self.stalled:
            self._send(self._tls.encrypt(data) if self._tls else data)
        elif not self._transport.is_closing():
            self._transport.write(data)

    def _send(self, data: bytes) -> None:
        if self.stalled:
            # Kept here, it can be freed at once. The event loop would keep it until its next turn.
            self._unsent += data
        elif data and not self._transport.is_closing():
            self._transport.write(data)

    async def drained(self) -> None:
        """Let others have a turn, and wait until the client reads."""
        await (self._writable.wait() if self._writable else asyncio.sleep(0))

    def pause_writing(self) -> None:
        self.stalled, self.active = True, monotonic()
        self._writable = self._writable or asyncio.Event()
        self.read_on(False)

    def resume_writing(self) -> None:
        self.stalled, self.active = False, monotonic()
        while self._unsent and not self.stalled:
            part = bytes(self._unsent[: 2 * WRITE_BUFFER])
            del self._unsent[: len(part)]
            self._send(part)
        if self._writable and not self.stalled:
            self._writable.set()
            self._writable = None
        self.go_on()

    def go_on(self) -> None:
        if not (self.stalled or self.closed):
            if self._early and self not in self.group.waiting and not self._reading:
                self.read_on(True)
                self._unwrap(b"")
            elif not self._finished:
                self.proceed()
            if self.ending and not (self.closed or self.is_stalled() or self.is_busy()):
                self._close()
                return
        self.account()

    def _close(self) -> None:
        if not self._finished:
            self.before_close()
            self._finished = True
            if self._tls:
                self._send(self._tls.close_notify())
        if self.stalled or self._transport.get_write_buffer_size():
            self.read_on(False)
            # A transport that is closing waits for ever for a client that does not read.
            self._transport.set_write_buffer_limits(0)
        else:
            self._transport.close()
