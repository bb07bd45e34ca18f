"""One UPDATE message against one zone, by the rules of RFC 2136, section 3."""

from corepy import CLASSES, TYPES, Record, Steps
from corepy.zone.data import MAX_SET, Zone, is_newer, serial_of

from ..shared.zone.messages import ANSWER, records_in
from .changes import BESIDE_ALIAS, SINGLE, Sets, identity

_IN, _NONE, _ANY = CLASSES["IN"], CLASSES["NONE"], CLASSES["ANY"]
_SIGNERS_TYPES = ("RRSIG", "NSEC", "NSEC3", "NSEC3PARAM")
_MAX_TTL = 2**31 - 1

Set = dict[bytes, Record]
"""The records of one name and type, by what makes two of them the same."""


class UpdateError(Exception):
    def __init__(self, rcode: str, cause: str) -> None:
        super().__init__(cause)
        self.rcode = rcode


class Transaction:
    """It works on copies: the zone is as it was until the result is committed."""

    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._nodes: dict[str, dict[str, Set]] = {}
        self._ttls: dict[tuple[str, str], int] = {}
        """The records of a set have one TTL (RFC 2181, section 5.2): that of the last one added."""

    def run(self, message: bytes) -> Steps[Sets]:
        """The sets of records that the message changes, as they are to be."""
        prerequisites: list[Record] = []
        updates: list[Record] = []
        for section, record in records_in(message):
            (prerequisites if section == ANSWER else updates).append(record)
            yield
        yield from self._check(prerequisites)
        for record in updates:
            self._check_form(record)
        for record in updates:
            self._apply(record)
            yield
        changed: Sets = {}
        for name, node in self._nodes.items():
            for kind, records in node.items():
                ttl, result = self._ttls.get((name, kind)), list(records.values())
                if ttl is not None:
                    result = [r if r.ttl == ttl else r._replace(ttl=ttl) for r in result]
                if set(result) != set(self._zone.find(name, kind)):
                    changed[name, kind] = result
                yield
        return changed

    def _node(self, name: str) -> dict[str, Set]:
        if name not in self._nodes:
            self._nodes[name] = {
                kind: {identity(record): record for record in records}
                for kind, records in self._zone.nodes.get(name, {}).items()
            }
        return self._nodes[name]

    def _check(self, prerequisites: list[Record]) -> Steps[None]:
        exact: dict[tuple[str, str], set[bytes]] = {}
        for record in prerequisites:
            name, kind = record.name, record.type
            if record.ttl:
                raise UpdateError("FORMERR", f"the prerequisite for {name} has a TTL")
            self._check_name(name)
            if record.klass == _IN:
                exact.setdefault((name, kind), set()).add(identity(record))
                continue
            if record.klass not in (_ANY, _NONE) or record.rdata:
                raise UpdateError("FORMERR", f"the prerequisite for {name} has no known form")
            node = self._zone.nodes.get(name, {})
            what, code = (name, "DOMAIN") if kind == "ANY" else (f"{name} {kind}", "RRSET")
            exists = bool(node) if kind == "ANY" else kind in node
            if exists and record.klass == _NONE:
                raise UpdateError(f"YX{code}", f"{what} exists")
            if not exists and record.klass == _ANY:
                raise UpdateError(f"NX{code}", f"{what} does not exist")
            yield
        for (name, kind), wanted in exact.items():
            if self._node(name).get(kind, {}).keys() != wanted:
                raise UpdateError("NXRRSET", f"{name} {kind} has other records")
            yield

    def _check_name(self, name: str) -> None:
        if not self._zone.holds(name):
            raise UpdateError("NOTZONE", f"{name} is outside the zone")

    def _check_form(self, record: Record) -> None:
        self._check_name(record.name)
        number = TYPES[record.type]
        is_meta = number in (0, TYPES["OPT"]) or 128 <= number <= 255
        sound = {
            _IN: not is_meta,
            _NONE: not (is_meta or record.ttl),
            _ANY: not (record.ttl or record.rdata) and (record.type == "ANY" or not is_meta),
        }
        if not sound.get(record.klass):
            raise UpdateError("FORMERR", f"the change to {record.name} has no known form")
        if record.type in _SIGNERS_TYPES:
            raise UpdateError("REFUSED", f"{record.type} records are for the dnssec directive")

    def _apply(self, record: Record) -> None:
        node, kind = self._node(record.name), record.type
        kept = ("SOA", "NS") if record.name == self._zone.origin else ()
        if record.klass == _IN:
            self._add(node, record if record.ttl <= _MAX_TTL else record._replace(ttl=0))
        elif record.klass == _ANY:
            for other, records in node.items():
                if kind in (other, "ANY") and other not in kept:
                    records.clear()
        elif kind not in kept or len(node.get(kind, ())) > 1:
            node.get(kind, {}).pop(identity(record), None)

    def _add(self, node: dict[str, Set], record: Record) -> None:
        kind, present = record.type, {kind for kind, records in node.items() if records}
        if "CNAME" in present | {kind} and not present | {kind} <= BESIDE_ALIAS:
            return
        records = node.setdefault(kind, {})
        if kind == "SOA" and not any(
            is_newer(serial_of(record), serial_of(old)) for old in records.values()
        ):
            return
        if kind in SINGLE:
            records.clear()
        records[identity(record)] = record
        self._ttls[record.name, kind] = record.ttl
        if len(records) > MAX_SET:
            raise UpdateError("REFUSED", f"{record.name} would have over {MAX_SET} {kind} records")
