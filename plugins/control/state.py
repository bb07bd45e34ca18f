"""What `control` was told and what it saw. There is one for the process, across reloads."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from corepy import Version

from .journal.entries import Journal
from .rules.tables import FaultTable, RecordTable
from .rules.waiting import HeldQueries

if TYPE_CHECKING:
    from .objects.tracker import Objects


class Server(Struct):
    """What `GET /server` tells."""

    dns: Annotated[list[str], Meta(description="The addresses that serve DNS.")]
    cluster_domain: Annotated[str | None, Meta(description="The kubernetes plugin's first zone.")]
    objects: Annotated[bool, Meta(description="DNSRecord and DNSFault objects are in use.")]
    warnings: Annotated[list[str], Meta(description="Such as a watched kind that does not exist.")]


class Reload(Struct):
    """What `POST /reload` tells."""

    reloading: Annotated[bool, Meta(description="One has begun, so ask again.")]
    files: Annotated[dict[str, str], Meta(description="The SHA-512 of each running plugin file.")]
    failure: Annotated[str, Meta(description="Why the latest reload failed, if it did.")]


class State:
    def __init__(self, held: HeldQueries) -> None:
        self.version = Version()
        self.records = RecordTable(self.version)
        self.faults = FaultTable(self.version, held)
        self.journal = Journal()
        self.objects: Objects | None = None
