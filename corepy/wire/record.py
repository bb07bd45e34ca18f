"""One resource record, with its data left in wire form so that nothing is lost."""

from ipaddress import IPv4Address, IPv6Address
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from struct import pack
from typing import NamedTuple

from .codes import CLASS_NAMES, IN, TYPES
from .names import decode_name, encode_name, read_name

# Where a type's data names another host.
_TARGET_OFFSET = {"NS": 0, "CNAME": 0, "PTR": 0, "DNAME": 0, "MX": 2, "SRV": 6}


def pack_strings(text: bytes) -> bytes:
    """TXT data. Text over 255 bytes, such as a DKIM key, is cut into several strings."""
    pieces = [text[at : at + 255] for at in range(0, len(text) or 1, 255)]
    return b"".join(bytes([len(piece)]) + piece for piece in pieces)


class Record(NamedTuple):
    name: str
    type: str
    ttl: int
    rdata: bytes
    """Uncompressed."""
    klass: int = IN

    @staticmethod
    def of_address(name: str, ttl: int, address: "str | IPv4Address | IPv6Address") -> "Record":
        """An A or AAAA record, whichever the address needs."""
        address = str(address)
        kind, family = ("AAAA", AF_INET6) if ":" in address else ("A", AF_INET)
        try:
            return Record(name, kind, ttl, inet_pton(family, address))
        except OSError:
            raise ValueError(f"{address!r} is not an IP address") from None

    @staticmethod
    def of_target(name: str, type: str, ttl: int, target: str, *numbers: int) -> "Record":
        """A CNAME, NS, PTR or DNAME record; with its leading numbers, an MX or SRV record."""
        return Record(name, type, ttl, pack(f"!{len(numbers)}H", *numbers) + encode_name(target))

    @staticmethod
    def of_text(name: str, ttl: int, text: str) -> "Record":
        return Record(name, "TXT", ttl, pack_strings(text.encode()))

    @staticmethod
    def of_soa(name: str, ttl: int, server: str, mailbox: str, *numbers: int) -> "Record":
        """The numbers are serial, refresh, retry, expire and minimum."""
        names = encode_name(server) + encode_name(mailbox)
        return Record(name, "SOA", ttl, names + pack("!5I", *numbers))

    @property
    def address(self) -> str | None:
        if (self.type, len(self.rdata)) not in (("A", 4), ("AAAA", 16)):
            return None
        return inet_ntop(AF_INET if self.type == "A" else AF_INET6, self.rdata)

    @property
    def target(self) -> str | None:
        """The name that a CNAME, NS, PTR, DNAME, MX or SRV record points to."""
        offset = _TARGET_OFFSET.get(self.type)
        return None if offset is None else decode_name(read_name(self.rdata, offset)[0])

    def with_target(self, target: str) -> "Record":
        return self._replace(rdata=self.rdata[: _TARGET_OFFSET[self.type]] + encode_name(target))

    @property
    def value(self) -> str:
        """The data as a zone file writes it."""
        if address := self.address:
            return address
        import dns.exception
        import dns.rdata

        klass, kind, size = f"CLASS{self.klass}", f"TYPE{TYPES[self.type]}", len(self.rdata)
        try:
            return dns.rdata.from_wire(klass, kind, self.rdata, 0, size).to_text()
        except dns.exception.DNSException:
            return f"\\# {size} {self.rdata.hex()}"

    def __str__(self) -> str:
        return f"{self.name} {self.ttl} {CLASS_NAMES[self.klass]} {self.type} {self.value}"
