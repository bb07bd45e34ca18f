"""One query over a socket."""

import socket
from contextlib import suppress
from secrets import randbits

from ..wire.codes import TYPES
from ..wire.query import make_query
from .reply import Reply


def ask(
    server: tuple[str, int], name: str, type: str, tcp: bool, timeout: float, sends: int = 1
) -> Reply:
    """Over UDP it is sent up to `sends` times, `timeout` apart. Raises TimeoutError."""
    query = make_query(name, TYPES[type], id=randbits(16))
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as sock:
        sock.settimeout(timeout)
        sock.connect(server)
        if tcp:
            sock.sendall(len(query.data).to_bytes(2) + query.data)
            with sock.makefile("rb") as stream:
                if wire := stream.read(int.from_bytes(stream.read(2))):
                    return Reply.read(wire, query)
        else:
            for _ in range(sends):
                sock.send(query.data)
                with suppress(TimeoutError):
                    return Reply.read(sock.recv(65535), query)
    raise TimeoutError(f"the query for {name} {type} was dropped")
