"""Asking a primary server, over TCP, for a zone's serial and for the zone (RFC 5936)."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from corepy import CLASSES, RCODE_NAMES, TYPES, Record, Steps, make_query, run_between_queries
from corepy.zone.data import Zone, serial_of

from ..shared.zone.messages import ANSWER, records_in
from ..shared.zone.peers import Address

WAIT_SECONDS = 5
"""For the connection, and for each message."""
TRANSFER_SECONDS = 600


class PrimaryError(Exception):
    """Why a primary gave no usable answer."""


async def ask_serial(primary: Address, origin: str) -> int:
    async with aclosing(_exchange(primary, origin, "SOA")) as messages:
        try:
            for section, record in records_in(await anext(messages)):
                if (section, record.name, record.type) == (ANSWER, origin, "SOA"):
                    return serial_of(record)
        except ValueError as error:
            raise PrimaryError(str(error)) from None
    raise PrimaryError("it has no SOA record for the zone")


async def fetch_zone(primary: Address, origin: str, room: Callable[[], int]) -> Zone:
    """`room` tells how many bytes of memory the zone may take."""
    zone = Zone(origin)
    try:
        async with (
            asyncio.timeout(TRANSFER_SECONDS),
            aclosing(_exchange(primary, origin, "AXFR")) as messages,
        ):
            complete = False
            while not complete:
                complete = await run_between_queries(_add_records(zone, await anext(messages)))
                if zone.size > room():
                    raise PrimaryError("the zones are too large; raise max_memory")
    except TimeoutError:
        raise PrimaryError(f"the transfer took over {TRANSFER_SECONDS} s") from None
    except ValueError as error:
        raise PrimaryError(str(error)) from None
    zone.finish()
    return zone


def _add_records(zone: Zone, message: bytes) -> Steps[bool]:
    """Return whether the closing SOA record was among them."""
    records = (record for section, record in records_in(message) if section == ANSWER)
    empty = True
    for record in records:
        empty = False
        if _add(zone, record):
            return True
        yield
    if empty:
        raise ValueError("it sent a message without records")
    return False


def _add(zone: Zone, record: Record) -> bool:
    is_soa = record.type == "SOA"
    if record.klass != CLASSES["IN"]:
        raise ValueError(f"{record.name} has a record of another class than IN")
    if (is_soa and record.name != zone.origin) or not (is_soa or zone.soa):
        raise ValueError("what it sent does not start and end with the zone's SOA record")
    if is_soa and zone.soa:
        if serial_of(record) != zone.serial:
            raise ValueError("the zone changed during the transfer")
        return True
    if zone.holds(record.name):
        zone.add(record)
    return False


async def _exchange(primary: Address, origin: str, type: str) -> AsyncGenerator[bytes, None]:
    """The messages that answer one question. The caller knows which is the last."""
    query = make_query(origin, TYPES[type], id=secrets.randbits(16), flags=0).data
    writer = None
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            reader, writer = await asyncio.open_connection(*primary)
        writer.write(len(query).to_bytes(2) + query)
        while True:
            async with asyncio.timeout(WAIT_SECONDS):
                message = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            if len(message) < 12 or message[:2] != query[:2] or not message[2] & 0x80:
                raise PrimaryError("it sent something other than a reply to the question")
            if rcode := message[3] & 0xF:
                raise PrimaryError(f"it said {RCODE_NAMES[rcode]} to {type}")
            yield message
    except asyncio.IncompleteReadError:
        raise PrimaryError("it closed the connection early") from None
    except OSError as error:
        raise PrimaryError(error.strerror or f"no reply in {WAIT_SECONDS} s") from None
    finally:
        if writer:
            writer.close()
