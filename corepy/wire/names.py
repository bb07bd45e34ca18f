"""Domain names, between text and wire form.

In text every byte that could be misread is escaped as \\DDD, a dot inside a label too. So a dot
always separates labels, and a name can stand in a log line or a zone-file line as it is.
"""

import re
from functools import lru_cache

from .codes import HEADER_SIZE, WireError

MAX_NAME, MAX_LABEL = 255, 63
# A name has at most 127 labels, so an honest one needs no more pointers than that.
MAX_POINTERS = 127

PLAIN = frozenset(range(0x21, 0x7F)) - frozenset(b".\\\"'();@$")
_SPELLING = [chr(byte) if byte in PLAIN else f"\\{byte:03d}" for byte in range(256)]
_ODD_AS_HIGH = bytes(byte if byte in PLAIN else 0xFF for byte in range(256))
_PIECE = re.compile(rb"\\(\d{3})|\\(\D)|(\.)|([^.\\]+)|(\\)", re.DOTALL)


def decode_name(wire: bytes) -> str:
    """Spell a checked, uncompressed name, with its final dot."""
    text = bytearray(wire.translate(_ODD_AS_HIGH))
    at = 0
    while length := wire[at]:
        text[at] = 46
        at += length + 1
    text[at] = 46
    if text.isascii():
        return text[1:].decode() or "."
    return "".join("".join(_SPELLING[byte] for byte in label) + "." for label in labels_of(wire))


def labels_of(wire: bytes) -> list[bytes]:
    labels, at = [], 0
    while length := wire[at]:
        labels.append(wire[at + 1 : at + 1 + length])
        at += length + 1
    return labels


@lru_cache(maxsize=2048)
def encode_name(name: str) -> bytes:
    """The wire form of a name, whose final dot may be left out."""
    if name in (".", ""):
        return b"\0"
    raw = name.encode()
    labels = _unescaped_labels(raw, name) if b"\\" in raw else raw.split(b".")
    if not labels[-1]:
        labels.pop()
    return join_labels(labels, name)


def join_labels(labels: list[bytes], shown: object) -> bytes:
    wire = bytearray()
    for label in labels:
        if not 0 < len(label) <= MAX_LABEL:
            fault = f"a label longer than {MAX_LABEL} bytes" if label else "an empty label"
            raise ValueError(f"the name {shown!r:.300} has {fault}")
        wire.append(len(label))
        wire += label
    if len(wire) >= MAX_NAME:
        raise ValueError(f"the name {shown!r:.300} is longer than {MAX_NAME} bytes")
    return bytes(wire) + b"\0"


def _unescaped_labels(raw: bytes, name: str) -> list[bytes]:
    labels = [b""]
    for number, escaped, dot, plain, stray in _PIECE.findall(raw):
        if stray or (number and int(number) > 255):
            raise ValueError(f"the name {name!r:.300} has a bad escape")
        if dot:
            labels.append(b"")
        else:
            labels[-1] += bytes([int(number)]) if number else escaped or plain
    return labels


def normalize_name(name: str) -> str:
    """A name as `Request.name` spells it: lower case, with the final dot."""
    return decode_name(encode_name(name).lower())


def read_name(message: bytes, at: int) -> tuple[bytes, int]:
    """Follow a name's pointers. Return it uncompressed, and the offset behind it."""
    name, end, start = b"", 0, at
    pointers = 0
    try:
        while length := message[at]:
            if length <= MAX_LABEL:
                at += length + 1
                if at - start > MAX_NAME:
                    raise WireError("a name is too long")
                continue
            target = (length & 0x3F) << 8 | message[at + 1]
            pointers += 1
            if length < 0xC0 or not HEADER_SIZE <= target < start or pointers > MAX_POINTERS:
                raise WireError("a name has a bad compression pointer")
            name += message[start:at]
            end = end or at + 2
            start = at = target
    except IndexError:
        raise WireError("a name is cut off") from None
    name += message[start : at + 1]
    if len(name) > MAX_NAME:
        raise WireError("a name is too long")
    return name, end or at + 1
