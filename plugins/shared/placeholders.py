"""CoreDNS's placeholders that stand for a part of the query, as `log` and `dnstap` use them."""

import re
from collections.abc import Callable

from corepy import Request

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
QueryField = Callable[[Request], object]

QUERY_FIELDS: dict[str, QueryField] = {
    "type": lambda request: request.type,
    "name": lambda request: request.name,
    "class": lambda request: request.klass,
    "proto": lambda request: request.transport,
    "local": lambda request: bracketed(request.origin.address),
    "size": lambda request: len(request.query.data),
    ">do": lambda request: "true" if request.dnssec_ok else "false",
    ">bufsize": lambda request: request.max_size,
    ">opcode": lambda request: request.query.flags >> 11 & 0xF,
}
"""They are the same at each replay of a query."""


def bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def metadata_field(label: str) -> QueryField:
    return lambda request: "-" if (value := request.metadata(label)) is None else str(value)
