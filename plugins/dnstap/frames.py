"""The writer's side of Frame Streams, the protocol that carries dnstap messages."""

import asyncio
from struct import Struct

HANDSHAKE_SECONDS = 4
_ACCEPT, _START, _STOP, _READY = 1, 2, 3, 4
_CONTENT_TYPE = b"protobuf:dnstap.Dnstap"
_CONTENT_FIELD = (1).to_bytes(4) + len(_CONTENT_TYPE).to_bytes(4) + _CONTENT_TYPE
_CONTROL = Struct("!III")
"""A zero where a data frame has its length, then the length and the type."""
_MAX_CONTROL = 512


def data_frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


def _control_frame(kind: int, fields: bytes = b"") -> bytes:
    return _CONTROL.pack(0, 4 + len(fields), kind) + fields


STOP = _control_frame(_STOP)


async def handshake(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Any failure is an OSError."""
    writer.write(_control_frame(_READY, _CONTENT_FIELD))
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            zero, length, kind = _CONTROL.unpack(await reader.readexactly(_CONTROL.size))
            is_accept = not zero and kind == _ACCEPT and 4 <= length <= _MAX_CONTROL
            if not is_accept or _CONTENT_FIELD not in await reader.readexactly(length - 4):
                raise ConnectionError("it is not a dnstap reader")
    except EOFError:
        raise ConnectionError("it closed the connection") from None
    writer.write(_control_frame(_START, _CONTENT_FIELD))
