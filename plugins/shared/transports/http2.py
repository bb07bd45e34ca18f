"""Bounds on what the h2 library keeps for a client's connection."""

from typing import Any

from h2.connection import H2Connection
from h2.settings import SettingCodes
from h2.utilities import SizeLimitDict

MAX_HEADER_BYTES = 32 * 1024
OVERHEAD = 32 * 1024
"""The tables of a connection, for headers and for streams that have closed."""
_CLOSED_STREAMS = 256


class Http2Bounds:
    """h2 buffers a frame of any size until it is whole, and remembers 65,536 closed streams."""

    def __init__(self, h2: H2Connection, max_streams: int) -> None:
        self.unparsed = 0
        """Bytes that have come in since the last that made an event."""
        self._h2, self._receive_data = h2, h2.receive_data
        vars(h2).update(
            receive_data=self._count, _closed_streams=SizeLimitDict(size_limit=_CLOSED_STREAMS)
        )
        h2.decoder.max_header_list_size = MAX_HEADER_BYTES
        h2.update_settings(
            {
                SettingCodes.MAX_CONCURRENT_STREAMS: max_streams,
                SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES,
            }
        )

    def _count(self, data: bytes) -> list[Any]:
        events = self._receive_data(data)
        self.unparsed = 0 if events else self.unparsed + len(data)
        return events

    def release(self) -> None:
        """Break the cycles that would keep its buffers until the next full collection."""
        for name in ("receive_data", "_frame_dispatch_table"):
            vars(self._h2).pop(name, None)
