"""dnstap's messages. The numbers are those of dnstap.proto, at https://dnstap.info."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address
from time import time_ns
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from corepy import Peer, Request, peer_address

from .outputs import Output
from .settings import Settings

CLIENT_QUERY, CLIENT_RESPONSE, FORWARDER_QUERY, FORWARDER_RESPONSE = 5, 6, 7, 8
_MESSAGE = _INET = _UDP = 1
_INET6 = _TCP = 2
_NANOSECONDS = 10**9
# On the wire, an enum is the same as a uint32.
_SCHEMA = {
    "Message": {
        "type": (1, "uint32"),
        "socket_family": (2, "uint32"),
        "socket_protocol": (3, "uint32"),
        "query_address": (4, "bytes"),
        "response_address": (5, "bytes"),
        "query_port": (6, "uint32"),
        "response_port": (7, "uint32"),
        "query_time_sec": (8, "uint64"),
        "query_time_nsec": (9, "fixed32"),
        "query_message": (10, "bytes"),
        "response_time_sec": (12, "uint64"),
        "response_time_nsec": (13, "fixed32"),
        "response_message": (14, "bytes"),
    },
    "Dnstap": {
        "identity": (1, "bytes"),
        "version": (2, "bytes"),
        "extra": (3, "bytes"),
        "message": (14, "message"),
        "type": (15, "uint32"),
    },
}


def _payload_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="dnstap.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number, label=kinds.LABEL_OPTIONAL)
            field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
            if kind == "message":
                field.type_name = ".Message"
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Dnstap"))


_Payload = _payload_class()


@lru_cache(maxsize=1024)
def _packed(host: str) -> bytes:
    return ip_address(peer_address((host, 0))).packed


def _fields(protocol: str, started: int, **ends: Peer | None) -> dict[str, Any]:
    """What the two messages of an exchange share. The ends are `query` and `response`."""
    fields: dict[str, Any] = {"socket_protocol": _UDP if protocol == "udp" else _TCP}
    fields["query_time_sec"], fields["query_time_nsec"] = divmod(started, _NANOSECONDS)
    for end, peer in ends.items():
        if peer:
            fields[f"{end}_address"], fields[f"{end}_port"] = address, _ = _packed(peer[0]), peer[1]
            fields["socket_family"] = _INET if len(address) == 4 else _INET6
    return fields


class Encoder:
    """A replay has no request. Then no output wants its bytes, or has a placeholder."""

    def __init__(self, outputs: Sequence[tuple[Settings, Output]]) -> None:
        self._outputs = outputs

    def client_query(self, request: Request | None, peer: Peer, protocol: str, began: int) -> None:
        self._send_query(CLIENT_QUERY, request, _fields(protocol, began, query=peer))

    def client_response(
        self, request: Request | None, peer: Peer, protocol: str, began: int, reply: bytes
    ) -> None:
        self._send_response(CLIENT_RESPONSE, request, _fields(protocol, began, query=peer), reply)

    def forwarded(
        self,
        request: Request,
        local: Peer | None,
        upstream: Peer,
        protocol: str,
        began: int,
        reply: bytes | None,
    ) -> None:
        fields = _fields(protocol, began, query=local, response=upstream)
        self._send_query(FORWARDER_QUERY, request, fields)
        if reply is not None:
            self._send_response(FORWARDER_RESPONSE, request, fields, reply)

    def _send_query(self, kind: int, request: Request | None, fields: dict[str, Any]) -> None:
        self._send(kind, request, fields, {"query_message": request.query.data if request else b""})

    def _send_response(
        self, kind: int, request: Request | None, fields: dict[str, Any], reply: bytes
    ) -> None:
        fields["response_time_sec"], fields["response_time_nsec"] = divmod(time_ns(), _NANOSECONDS)
        self._send(kind, request, fields, {"response_message": reply})

    def _send(
        self, kind: int, request: Request | None, fields: dict[str, Any], wire: dict[str, bytes]
    ) -> None:
        for settings, output in self._outputs:
            if output.wants_more():
                payload = _Payload(
                    type=_MESSAGE,
                    identity=settings.identity,
                    version=settings.version,
                    extra=settings.extra.fill(request) or None,
                    message={"type": kind, **fields, **(wire if settings.full else {})},
                )
                output.send(payload.SerializeToString())
