"""The queries of a connection on which each has a stream of its own, as in HTTP/2 and QUIC."""

import asyncio
from collections.abc import Iterable
from time import monotonic
from typing import Protocol

from ...plugin.trace import Peer
from ...wire.codes import HEADER_SIZE, QR, RCODES
from ..binding import LocalAddress
from .connections import QUERY_BYTES, TURN_BYTES, UNKNOWN_REPLY_BYTES, Connection

_ENTRY_OVERHEAD = 200


class Exchange(Protocol):
    """One query's way back. One of `answer` and `reject` is called, once."""

    def answer(self, reply: bytes) -> None:
        """Send the reply, or the last of several. It is empty if there is none, or no more."""

    def reject(self) -> None:
        """The client has sent something that is no DNS query."""

    async def answer_in_part(self, reply: bytes) -> bool:
        """Send one of several messages, at the client's pace. False: send no more."""


class QueryQueue:
    """Starts queries as far as the connection's limits allow. Call `run` in its `go_on`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: dict[Exchange, bytes] = {}
        self._work = 0
        self.size = 0
        """The bytes that wait."""

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, query: bytes, exchange: Exchange) -> None:
        limit = self._connection.binding.max_query_size
        if not HEADER_SIZE <= len(query) <= limit or query[2] << 8 & QR:
            exchange.reject()
        else:
            self._waiting[exchange] = query
            self.size += len(query) + _ENTRY_OVERHEAD

    def cancel(self, exchange: Exchange) -> None:
        """A query that has started runs to its end all the same."""
        if query := self._waiting.pop(exchange, None):
            self.size -= len(query) + _ENTRY_OVERHEAD

    def clear(self) -> None:
        self._waiting.clear()
        self.size = 0

    def run(self) -> None:
        connection = self._connection
        while self._waiting and connection.running < connection.allowance():
            if self._work > TURN_BYTES or connection.is_stalled():
                return
            exchange, query = next(iter(self._waiting.items()))
            self.cancel(exchange)
            client, connection.active = _ExchangeReplier(connection, exchange), monotonic()
            receive = connection.group.pipeline.receive
            reply = receive(query, connection.peer, connection.local, client)
            size = (
                (connection.largest_reply or UNKNOWN_REPLY_BYTES) if reply is None else len(reply)
            )
            self._work += QUERY_BYTES + size
            if self._work > TURN_BYTES:
                asyncio.get_running_loop().call_soon(self._next_turn)
            if reply is None:
                connection.running += 1
            elif len(reply) == HEADER_SIZE and reply[3] & 0xF == RCODES["FORMERR"]:
                exchange.reject()
            else:
                exchange.answer(reply)

    def _next_turn(self) -> None:
        self._work = 0
        self._connection.go_on()


class _ExchangeReplier:
    def __init__(self, connection: Connection, exchange: Exchange) -> None:
        self._connection, self._exchange = connection, exchange
        self._wants_more = True

    def deliver(self, packet: bytes, peer: Peer, local: LocalAddress) -> None:
        self._connection.finish_query(packet)
        self._exchange.answer(packet)
        self._connection.go_on()

    async def deliver_stream(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            self._wants_more = self._wants_more and await self._exchange.answer_in_part(packet)
            if not self._wants_more:
                return


class SingleReply:
    """An exchange that carries one message. A transfer that needs more gets NOTIMP."""

    _first = b""

    def send(self, reply: bytes) -> None:
        raise NotImplementedError

    def answer(self, reply: bytes) -> None:
        self.send(reply or self._first)

    async def answer_in_part(self, reply: bytes) -> bool:
        if not self._first:
            self._first = reply
            return True
        flags = bytes([self._first[2] & 0xF9, RCODES["NOTIMP"]])
        question = self._first[HEADER_SIZE : _end_of_question(self._first)]
        self._first = self._first[:2] + flags + b"\0\1" + bytes(6) + question
        return False


def _end_of_question(message: bytes) -> int:
    at = HEADER_SIZE
    while message[at]:
        at += message[at] + 1
    return at + 5
