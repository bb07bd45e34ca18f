"""Zone-file lines to records."""

import re
from functools import lru_cache
from typing import cast

from .codes import CLASSES, IN, MAX_TTL, TYPE_NAMES, TYPES
from .names import decode_name, encode_name
from .record import Record, pack_strings

DEFAULT_TTL = 3600
_CACHED_LENGTH = 512
_WORD = re.compile(r"\s*((?:\\.|[^\s\\])+)")
_SIMPLE_NAME = re.compile(r"[\w.*-]+", re.ASCII)
_TTL = re.compile(r"(?:\d{1,10}[smhdw]?){1,5}", re.ASCII | re.IGNORECASE)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
# dnspython lacks these types of RFC 1035, but has others whose data is written alike.
_WRITTEN_AS = {"MD": "NS", "MF": "NS", "MB": "NS", "MG": "NS", "MR": "NS", "MINFO": "RP"}
_NOT_RECORDS = frozenset({"OPT", "ANY", "AXFR", "IXFR", "MAILA", "MAILB", "TSIG", "TKEY"})


def parse_record(line: str, origin: str = ".", default_ttl: int = DEFAULT_TTL) -> Record:
    """Read `NAME [TTL] [CLASS] TYPE DATA`. Names without a final dot are under `origin`."""
    try:
        parse = _parse_cached if len(line) <= _CACHED_LENGTH else _parse
        return parse(line, origin, default_ttl)
    except ValueError as error:
        example = "www.example.org. 60 IN A 192.0.2.1"
        raise ValueError(f"bad record {line!r:.300}: {error}; write it as {example!r}") from None


def _parse(line: str, origin: str, default_ttl: int) -> Record:
    owner, rest = _take(line, "name")
    ttl = klass = None
    word, rest = _take(rest, "type")
    while True:
        if ttl is None and _TTL.fullmatch(word):
            ttl = _seconds(word)
        elif klass is None and (word.upper() in CLASSES or word.upper().startswith("CLASS")):
            klass = CLASSES[word]
        else:
            break
        word, rest = _take(rest, "type")
    kind = TYPE_NAMES[TYPES[word]]
    if kind in _NOT_RECORDS:
        raise ValueError(f"{kind} is not a type of record")
    rdata = _rdata(kind, rest.strip(), origin)
    ttl = default_ttl if ttl is None else ttl
    return Record(decode_name(_absolute(owner, origin)), kind, ttl, rdata, klass or IN)


_parse_cached = lru_cache(maxsize=1024)(_parse)


def _take(text: str, what: str) -> tuple[str, str]:
    if not (match := _WORD.match(text)):
        raise ValueError(f"the {what} is missing")
    return match[1], text[match.end() :]


def _seconds(word: str) -> int:
    ttl = sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+)(\D?)", word.lower()))
    if ttl > MAX_TTL:
        raise ValueError(f"the TTL is over {MAX_TTL}")
    return ttl


def _absolute(name: str, origin: str) -> bytes:
    if name == "@":
        return encode_name(origin)
    is_absolute = name.endswith(".") and (len(name) - len(name[:-1].rstrip("\\"))) % 2  # not \.
    return encode_name(name if is_absolute or origin == "." else f"{name}.{origin}")


def _rdata(kind: str, text: str, origin: str) -> bytes:
    if not text:
        raise ValueError("the data is missing")
    if kind in ("A", "AAAA") and len(text.split()) == 1 and ";" not in text:
        record = Record.of_address("", 0, text)
        if record.type != kind:
            raise ValueError(f"{text} needs the type {record.type}")
        return record.rdata
    if kind in ("CNAME", "PTR", "NS") and _SIMPLE_NAME.fullmatch(text):
        return _absolute(text, origin)
    return _rdata_of_any_type(kind, text, origin)


def _rdata_of_any_type(kind: str, text: str, origin: str) -> bytes:
    import dns.exception
    import dns.name
    import dns.rdata
    import dns.tokenizer

    try:
        words = dns.tokenizer.Tokenizer(text.lower() if kind == "WKS" else text)
        if kind in ("TXT", "SPF") and not text.startswith("\\#"):
            strings = [word.unescape_to_bytes() for word in words.get_remaining()]
            rdata = b"".join(pack_strings(cast(bytes, word.value)) for word in strings) or None
        else:
            base, name = dns.name.from_text(origin), f"TYPE{TYPES[_WRITTEN_AS.get(kind, kind)]}"
            rdata = dns.rdata.from_text("IN", name, words, base, relativize=False).to_wire()
        while not (token := words.get()).is_eof():
            if not token.is_eol():
                raise ValueError("more follows the record")
    except dns.exception.DNSException as error:
        raise ValueError(f"the {kind} data is wrong ({error})") from None
    if rdata is None or len(rdata) > 0xFFFF:
        raise ValueError("the data is missing, or longer than 65535 bytes")
    return rdata
