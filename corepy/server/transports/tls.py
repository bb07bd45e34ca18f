"""TLS on bytes in memory, so that a connection is counted and timed from its first byte on."""

import ssl
from contextlib import suppress

OVERHEAD = 40 * 1024
"""What OpenSSL keeps for a connection."""
_RECORD = 16 * 1024


class TlsSession:
    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ssl = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self.undecrypted = 0
        """Bytes that have come in since the last that gave any data, as in the handshake."""
        self.peer_closed = False

    def decrypt(self, data: bytes) -> bytes:
        """Also does the handshake. Send `output` afterwards, even if this raises SSLError."""
        self._incoming.write(data)
        parts = []
        try:
            while part := self._ssl.read(_RECORD):
                parts.append(part)
            self.peer_closed = True
        except ssl.SSLZeroReturnError:
            self.peer_closed = True
        except ssl.SSLWantReadError:
            pass
        self.undecrypted = 0 if parts else self.undecrypted + len(data)
        return b"".join(parts)

    def encrypt(self, data: bytes) -> bytes:
        # A record at a time, because the buffer between never shrinks.
        records = []
        for at in range(0, len(data), _RECORD):
            self._ssl.write(data[at : at + _RECORD])
            records.append(self.output())
        return b"".join(records)

    def output(self) -> bytes:
        return self._outgoing.read()

    def close_notify(self) -> bytes:
        with suppress(ssl.SSLError):
            self._ssl.unwrap()
        return self.output()
