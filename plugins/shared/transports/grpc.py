"""CoreDNS's gRPC service: one method, whose request and reply each wrap a DNS message."""

import logging

from google.protobuf.wrappers_pb2 import BytesValue
from grpclib.config import Configuration
from grpclib.protocol import H2Protocol

METHOD = "/coredns.dns.DnsService/Query"
DnsPacket = BytesValue
"""On the wire it is the same as CoreDNS's message: the bytes are field 1."""
_WRAPPING = 16
_WINDOW = 128 * 1024

# It logs a traceback for much of what a peer can get wrong.
logging.getLogger("grpclib").setLevel(logging.CRITICAL)


def configuration(server_name: str | None = None) -> Configuration:
    return Configuration(
        http2_connection_window_size=_WINDOW,
        http2_stream_window_size=_WINDOW,
        ssl_target_name_override=server_name,
    )


def has_message_over(limit: int, protocol: H2Protocol) -> bool:
    """grpclib itself takes a message of any size."""
    streams = protocol.processor.streams.values()
    return any(stream.data_received > limit + _WRAPPING for stream in streams)
