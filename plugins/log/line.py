"""The placeholders of a log line."""

from collections.abc import Callable

from corepy import AA, AD, CD, RA, RD, TC, Peer, Request, Response, printable, write_line

from ..shared.placeholders import PLACEHOLDER, QUERY_FIELDS, QueryField, bracketed, metadata_field

COMMON = (
    '{remote}:{port} - {>id} "{type} {class} {name} {proto} {size} {>do} {>bufsize}" '
    "{rcode} {>rflags} {rsize} {duration}"
)
COMBINED = COMMON + ' "{>opcode}"'

Field = Callable[[Request, Response], object]


def _of_query(field: QueryField) -> Field:
    return lambda request, _: field(request)


_FLAGS = {"aa": AA, "tc": TC, "rd": RD, "ra": RA, "z": 0x40, "ad": AD, "cd": CD}
_FLAG_TEXTS = [
    ",".join(["qr", *(name for name, bit in _FLAGS.items() if flags << 4 & bit)])
    for flags in range(128)
]
# Each kind of response: its class, and CoreDNS's name for it.
_KINDS = {
    "answer": ("success", "NOERROR"),
    "delegation": ("success", "DELEGATION"),
    "nodata": ("denial", "NODATA"),
    "nxdomain": ("denial", "NXDOMAIN"),
    "failure": ("error", "SERVERERROR"),
    "other": ("error", "OTHERERROR"),
}
_FIELDS: dict[str, Field] = {
    **{name: _of_query(field) for name, field in QUERY_FIELDS.items()},
    "rcode": lambda _, response: "-" if response.dropped else response.rcode,
    "rsize": lambda _, response: 0 if response.dropped else response.size,
    ">rflags": lambda _, reply: "-" if reply.dropped else _FLAG_TEXTS[reply.flags >> 4 & 127],
    "/log/class": lambda _, response: class_of(response),
    "/log/type": lambda _, response: _KINDS[response.kind][1],
}
# These differ between replays of one query. They stay open as the arguments of `str.format`.
_OPEN = {"remote": "{0}", "port": "{1}", ">id": "{2}", "duration": "{3}s"}
_NOT_TIMED = "0.000000000"


def class_of(response: Response) -> str:
    return "error" if response.dropped else _KINDS[response.kind][0]


def _literal(text: str) -> str:
    return printable(text).replace("{", "{{").replace("}", "}}")


class LineFormat:
    def __init__(self, text: str) -> None:
        text = text.replace("{common}", COMMON).replace("{combined}", COMBINED)
        self._fields: list[Field] = []
        self._template = "[INFO] "
        self.unexpanded: list[str] = []
        for index, piece in enumerate(PLACEHOLDER.split(text)):
            if index % 2 and (piece in _FIELDS or piece.startswith("/")):
                self._fields.append(_FIELDS.get(piece) or _of_query(metadata_field(piece[1:])))
                self._template += "%s"
            elif index % 2:
                if piece not in _OPEN:
                    self.unexpanded.append(f"{{{piece}}}")
                self._template += _OPEN.get(piece) or _literal(f"{{{piece}}}").replace("%", "%%")
            else:
                self._template += _literal(piece).replace("%", "%%")

    def write(self, request: Request, response: Response) -> None:
        values = [field(request, response) for field in self._fields]
        safe = [_literal(v) if type(v) is str and not v.isalnum() else v for v in values]
        fill = (self._template % tuple(safe)).format
        peer, seconds = request.peer, f"{request.elapsed:.9f}"
        write_line(fill(bracketed(peer[0]), peer[1], request.query.id, seconds))
        if request.may_be_replayed:
            request.on_replay(_replay_writer(fill))


def _replay_writer(fill: Callable[..., str]) -> Callable[[Peer, bytes], None]:
    def write(peer: Peer, query: bytes) -> None:
        host = peer[0]
        remote = f"[{host}]" if ":" in host else host
        write_line(fill(remote, peer[1], query[0] << 8 | query[1], _NOT_TIMED))

    return write
