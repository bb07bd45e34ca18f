"""A zone's records, by name and type. Once it is finished it never changes."""

from bisect import bisect_right
from collections.abc import Iterator

from corepy import TYPES, Record, Zones, encode_name

MAX_RECORDS = 1_000_000
MAX_SET = 4096
"""Records of one name and type: more than a message can hold."""
MAX_DATA = 256 << 20

Node = dict[str, list[Record]]
"""A name's records by type. A name that only has names below it has an empty one."""


class Zone:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.holds = Zones([origin]).covers
        self.nodes: dict[str, Node] = {origin: {}}
        self.soa: list[Record] = []
        self._records = self._data = 0
        self._nsec_owners: list[tuple[list[bytes], str]] = []

    def add(self, record: Record) -> None:
        if record.type in ("NSEC3", "NSEC3PARAM"):
            raise ValueError("NSEC3 is not supported; sign the zone with NSEC")
        self._records, self._data = self._records + 1, self._data + len(record.rdata)
        if self._records > MAX_RECORDS or self._data > MAX_DATA:
            limits = f"{MAX_RECORDS} records and {MAX_DATA >> 20} MiB of data"
            raise ValueError(f"a zone is limited to {limits}; split it")
        if record.type == "SOA":
            self.soa = self.nodes[self.origin]["SOA"] = [record]
            return
        name = record.name
        while name not in self.nodes:
            self.nodes[name] = {}
            name = parent_of(name)
        records = self.nodes[record.name].setdefault(record.type, [])
        if len(records) >= MAX_SET:
            raise ValueError(f"{record.name} has more than {MAX_SET} {record.type} records")
        records.append(record)
        if record.type == "NSEC":
            self._nsec_owners.append((_canonical_key(record.name), record.name))

    def finish(self) -> None:
        self._nsec_owners.sort()

    @property
    def serial(self) -> int:
        return int.from_bytes(self.soa[0].rdata[-20:-16])

    def find(self, name: str, type: str, signed: bool = False) -> list[Record]:
        """A new list of these records; if `signed`, with their signatures."""
        node = self.nodes.get(name, {})
        records = list(node.get(type, ()))
        if signed and records:
            covered = TYPES[type].to_bytes(2)
            records += (sig for sig in node.get("RRSIG", ()) if sig.rdata.startswith(covered))
        return records

    def path_to(self, name: str) -> list[str]:
        """The names that exist from the origin down to this one, which is in the zone."""
        path = [name]
        while path[-1] != self.origin:
            path.append(parent_of(path[-1]))
        return [step for step in reversed(path) if step in self.nodes]

    def proofs(self, *names: str) -> list[Record]:
        """The signed NSEC records that are at these names or span them."""
        owners = self._nsec_owners
        if not owners:
            return []
        places = (bisect_right(owners, _canonical_key(n), key=lambda o: o[0]) for n in names)
        found = dict.fromkeys(owners[place - 1][1] for place in places)
        return [record for owner in found for record in self.find(owner, "NSEC", True)]

    def __iter__(self) -> Iterator[Record]:
        """Every record within the zone, the SOA first."""
        for name, node in self.nodes.items():
            if name == self.origin:
                yield from self.soa
            if self.holds(name):
                yield from (r for kind, records in node.items() if kind != "SOA" for r in records)


def parent_of(name: str) -> str:
    return name.partition(".")[2] or "."


def _canonical_key(name: str) -> list[bytes]:
    """Sorts as RFC 4034, section 6.1, says."""
    return [encode_name(label)[1:-1] for label in name.split(".")[-2::-1] if label]
