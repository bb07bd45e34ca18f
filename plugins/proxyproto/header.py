"""Finding a PROXY header's end. The proxy-protocol library reads what is in it."""

import struct

from proxyprotocol.detect import ProxyProtocolDetect
from proxyprotocol.result import ProxyResult

VERSION_1, VERSION_2 = b"PROXY ", b"\r\n\r\n\0\r\nQUIT\n"
MAX_LINE = 107
MAX_HEADER = 4096
_FIXED_PART = 16
_READER = ProxyProtocolDetect()


def split_header(data: bytes) -> tuple[ProxyResult | None, bytes] | None:
    """The header, if there is one, and the rest. None if it takes more bytes to tell."""
    if data.startswith(VERSION_1):
        size = data.find(b"\n", 0, MAX_LINE) + 1
        if not size:
            if len(data) < MAX_LINE:
                return None
            raise ValueError(f"its line is longer than {MAX_LINE} bytes")
        if b"%" in data[:size]:
            raise ValueError("an address in it has a scope, which could be any text")
    elif data.startswith(VERSION_2):
        size = _FIXED_PART + int.from_bytes(data[_FIXED_PART - 2 : _FIXED_PART])
        if size > MAX_HEADER:
            raise ValueError(f"it is longer than {MAX_HEADER} bytes")
        if len(data) < size:
            return None
    elif VERSION_1.startswith(data) or VERSION_2.startswith(data):
        return None
    else:
        return None, data
    try:
        return _READER.unpack(data[:size]), data[size:]
    except (ValueError, struct.error):
        raise ValueError("it is damaged") from None
