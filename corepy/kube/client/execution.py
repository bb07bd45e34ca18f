"""A command that runs in a pod's container, through the API server and the kubelet.

It is a WebSocket whose messages begin with the number of a channel.
"""

import aiohttp

from .replies import BROKEN, explain_failure

_INPUT, _OUTPUTS = b"\0", (b"\1", b"\2")
_KEPT_BYTES = 4096


async def converse(socket: aiohttp.ClientWebSocketResponse, server: str, line: bytes) -> bytes:
    """The end of the command's output. This protocol cannot close its input, so that is a line."""
    output = b""
    try:
        await socket.send_bytes(_INPUT + line + b"\n")
        async for message in socket:
            if message.type is aiohttp.WSMsgType.BINARY and message.data[:1] in _OUTPUTS:
                output = (output + message.data[1:])[-_KEPT_BYTES:]
    except BROKEN as error:
        raise explain_failure(server, error) from error
    finally:
        await socket.close()
    return output
