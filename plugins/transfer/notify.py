"""Telling a secondary that a zone has changed (RFC 1996)."""

import asyncio
import secrets
import socket

from corepy import AA, RCODE_NAMES, TYPES, make_query

ATTEMPTS = 3
WAIT_SECONDS = 2
_NOTIFY = 4 << 11


async def send_notify(zone: str, secondary: tuple[str, int], source: str | None) -> str | None:
    """None if the secondary accepted it, or else why not."""
    message = make_query(zone, TYPES["SOA"], id=secrets.randbits(16), flags=_NOTIFY | AA).data
    trouble = None
    for _ in range(ATTEMPTS):
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                rcode = await _exchange(message, secondary, source)
        except OSError as error:
            trouble = error.strerror or "no reply"
        else:
            if rcode == "NOERROR":
                return None
            trouble = f"it said {rcode}"
    return trouble


async def _exchange(message: bytes, secondary: tuple[str, int], source: str | None) -> str:
    family = socket.AF_INET6 if ":" in secondary[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        if source:
            link.bind((source, 0))
        link.connect(secondary)
        link.send(message)
        while True:
            reply = await asyncio.get_running_loop().sock_recv(link, 512)
            if len(reply) >= 12 and reply[:2] == message[:2]:
                return RCODE_NAMES[reply[3] & 0xF]
