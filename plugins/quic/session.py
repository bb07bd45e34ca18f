"""aioquic's connection, with the bounds that it has no public setting for."""

from collections.abc import Callable
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.quic.connection import QuicConnection
from aioquic.quic.events import QuicEvent

_STREAM_OVERHEAD = 1500


class Session(QuicConnectionProtocol):
    on_event: Callable[[QuicEvent], None]
    after_datagram: Callable[[], None]

    def __init__(self, quic: QuicConnection, max_streams: int) -> None:
        super().__init__(quic)
        self._discarded = False
        two_way, one_way = quic._local_max_streams_bidi, quic._local_max_streams_uni
        two_way.value = two_way.sent = max_streams
        one_way.value = one_way.sent = 0

    def datagram_received(self, data: bytes | str, addr: Any) -> None:
        super().datagram_received(data, addr)
        self.after_datagram()

    def quic_event_received(self, event: QuicEvent) -> None:
        self.on_event(event)

    def send(self, stream: int, data: bytes, last: bool) -> bool:
        """False if the client has given the stream up."""
        if self._discarded or not self._quic.can_send_stream_data(stream):
            return False
        self._quic.send_stream_data(stream, data, last)
        return True

    def unacknowledged(self) -> int:
        return sum(len(stream.sender._buffer) for stream in self._quic._streams.values())

    def buffered(self) -> int:
        quic = self._quic
        return sum(
            len(stream.sender._buffer) + len(stream.receiver._buffer) + _STREAM_OVERHEAD
            for stream in (*quic._streams.values(), *quic._crypto_streams.values())
        )

    def discard(self, code: int) -> None:
        """Tell the client once, and free everything without QUIC's time of lingering."""
        if not self._discarded:
            self._discarded = True
            self.close(code)
            for stream in self._quic._streams.values():
                stream.sender._buffer = bytearray()
            self._connection_terminated_handler()
            self._loop.call_soon(self._free)

    def _free(self) -> None:
        # Its cycles would otherwise last until the next full collection.
        if self._timer:
            self._timer.cancel()
        self._connection_terminated_handler()
        vars(self._quic).clear()
        vars(self).clear()
        self._discarded = True
