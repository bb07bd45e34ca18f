"""The `extra` option: text with placeholders."""

from corepy import Block, Directive, Request, find_placeholder, peer_address

from ..shared.placeholders import PLACEHOLDER, QUERY_FIELDS, QueryField, bracketed, metadata_field

_FIELDS: dict[str, QueryField] = {
    **QUERY_FIELDS,
    "remote": lambda request: bracketed(peer_address(request.peer)),
    "port": lambda request: request.peer[1],
    ">id": lambda request: request.query.id,
    **dict.fromkeys(("rcode", "rsize", "duration", ">rflags"), lambda _: "-"),
}


class Extra:
    def __init__(self, option: Directive, block: Block) -> None:
        self._parts: list[str | QueryField] = []
        for index, piece in enumerate(PLACEHOLDER.split(option.text(0, ""))):
            if not index % 2:
                self._parts.append(piece)
            elif piece in _FIELDS or piece.startswith("/"):
                self._parts.append(_FIELDS.get(piece) or metadata_field(piece[1:]))
            else:
                self._parts.append(text := f"{{{piece}}}")
                if find_placeholder(text):
                    block.warn(option, f"{text} is not one of log's placeholders, so it stays")
        self.has_placeholders = any(map(callable, self._parts))

    def fill(self, request: Request | None) -> bytes:
        parts = (str(part(request)) if callable(part) and request else part for part in self._parts)
        return "".join(map(str, parts)).encode(errors="backslashreplace")
