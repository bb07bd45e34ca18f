"""What updates have changed in one zone. It lies over the zone's file, and outlives reloads."""

from time import time
from weakref import WeakKeyDictionary

from corepy import Record, Version
from corepy.zone.data import NODE_OVERHEAD, RECORD_OVERHEAD, Zone, serial_of

Sets = dict[tuple[str, str], list[Record]]
"""Records by name and type. An empty list stands for records that were deleted."""

BESIDE_ALIAS = frozenset({"CNAME", "RRSIG", "NSEC", "KEY"})
"""The types that may share a name with a CNAME."""


class Changes:
    def __init__(self, origin: str) -> None:
        self.version = Version()
        self.blank = _blank_zone(origin)
        """The zone to start from if no file has it."""
        self._sets: Sets = {}
        self._size = 0
        self._serial_gain = 0
        """Added to the file's serial, so that an edit of the file raises the serial too."""
        self._merged: WeakKeyDictionary[Zone, Zone] = WeakKeyDictionary()

    def over(self, base: Zone) -> Zone:
        if not self.version.number:
            return base
        if base not in self._merged:
            self._merged[base] = self._put(base.copy(), base, self._sets)
        return self._merged[base]

    def size_after(self, base: Zone, sets: Sets) -> int:
        """About the bytes of memory that all changes take, with these."""
        size = self._size
        for key, records in sets.items():
            size -= _weight(base.origin, key[0], self._sets[key]) if key in self._sets else 0
            size += 0 if _is_as_in(base, key, records) else _weight(base.origin, key[0], records)
        return size

    @property
    def size(self) -> int:
        return self._size

    def commit(self, base: Zone, sets: Sets) -> None:
        """Queries see all of these from now on, under a higher serial."""
        current = self.over(base)
        soa = sets.get((base.origin, "SOA"))
        serial = serial_of(soa[0]) if soa else (current.serial + 1) % 2**32 or 1
        self._serial_gain, self._size = serial - base.serial, self.size_after(base, sets)
        for key, records in sets.items():
            if _is_as_in(base, key, records):
                self._sets.pop(key, None)
            else:
                self._sets[key] = records
        for under, merged in self._merged.items():
            self._put(merged, under, sets)
        self.version.bump()

    def _put(self, zone: Zone, base: Zone, sets: Sets) -> Zone:
        for (name, kind), records in sets.items():
            zone.put(name, kind, records)
            # A later edit of the file may clash with an update. The update wins.
            for other in zone.nodes[name] if records else ():
                if "CNAME" in (kind, other) and not BESIDE_ALIAS.issuperset((kind, other)):
                    zone.put(name, other, [])
        soa, serial = zone.soa[0], (base.serial + self._serial_gain) % 2**32
        rdata = soa.rdata[:-20] + serial.to_bytes(4) + soa.rdata[-16:]
        zone.put(zone.origin, "SOA", [soa._replace(rdata=rdata)])
        return zone


def _is_as_in(base: Zone, key: tuple[str, str], records: list[Record]) -> bool:
    return set(base.find(*key)) == set(records)


def _weight(origin: str, name: str, records: list[Record]) -> int:
    """Each label below the origin may need a node of its own."""
    nodes = max(name.count(".") - origin.count("."), 1) * (NODE_OVERHEAD + len(name))
    return nodes + sum(RECORD_OVERHEAD + len(name) + len(record.rdata) for record in records)


def _blank_zone(origin: str) -> Zone:
    """Its serial is the time, so that it is higher after a restart."""
    zone, below = Zone(origin), origin.lstrip(".")
    server, timers = f"ns.dns.{below}", (7200, 1800, 86400, 30)
    zone.add(Record.of_soa(origin, 30, server, f"hostmaster.{below}", int(time()), *timers))
    zone.add(Record.of_target(origin, "NS", 30, server))
    return zone
