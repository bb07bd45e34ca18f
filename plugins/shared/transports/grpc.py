"""CoreDNS's gRPC service: one method, whose request and reply each wrap a DNS message."""

from google.protobuf.wrappers_pb2 import BytesValue

METHOD = "/coredns.dns.DnsService/Query"
DnsPacket = BytesValue
"""On the wire it is the same as CoreDNS's message: the bytes are field 1."""
WRAPPING = 16
"""Bytes that gRPC and protobuf add to a DNS message, at most."""
