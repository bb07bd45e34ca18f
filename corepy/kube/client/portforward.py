"""One TCP connection to a port on a pod's loopback, through the API server and the kubelet.

It is a WebSocket whose messages begin with the number of a channel. The first message on each
channel only repeats the port.
"""

import aiohttp

from ..errors import ApiError
from .replies import BROKEN, explain_failure

PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"


class PortForward:
    """Every failure is an ApiError."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, server: str) -> None:
        self._socket, self._server = socket, server
        self._opened: set[bytes] = set()

    async def write(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(_DATA + data)
        except BROKEN as error:
            await self.read()  # The kubelet may have said why it hung up.
            raise explain_failure(self._server, error) from error

    async def read(self) -> bytes:
        """Empty at the end."""
        while (message := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
            channel, data = message.data[:1], message.data[1:]
            if channel not in self._opened:
                self._opened.add(channel)
            elif data and channel == _ERROR:
                raise ApiError(0, data.decode(errors="replace"))
            elif data:
                return bytes(data)
        return b""

    async def close(self) -> None:
        await self._socket.close()
