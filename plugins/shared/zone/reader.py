"""Reading a zone from its file and the files that it includes."""

from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path

import dns.exception
import dns.name
import dns.ttl

from corepy import ConfigError, Record, Steps, parse_record, suggest
from corepy.zone.data import Zone

from ..datafile import Reader
from .generate import fill_in, read_range
from .lexer import Entry, decode_zone_text, read_entries, unquote

MAX_TEXT = 64 << 20
MAX_INCLUDES = 1000
MAX_DEPTH = 8
MAX_GENERATED = 131_072
_USAGES = {
    "$ORIGIN": (1, 1, "NAME"),
    "$TTL": (1, 1, "SECONDS"),
    "$INCLUDE": (1, 2, "FILE [ORIGIN]"),
    "$GENERATE": (4, 1000, "START-STOP NAME TYPE DATA"),
}


@dataclass
class _Context:
    """What an entry inherits from those before it. An included file gets a copy."""

    files: tuple[Path, ...]
    """The file being read, after those that include it."""
    origin: str
    owner: str = ""
    ttl: int = 3600
    ttl_is_fixed: bool = False
    """By $TTL. Until then a record has the TTL of the one before it."""


class ZoneReader:
    def __init__(self, origin: str, read: Reader) -> None:
        self._zone, self._read = Zone(origin), read
        self._text = self._includes = self._generated = 0

    def read(self, path: Path) -> Steps[Zone]:
        """If the file cannot be opened, an OSError. Any other fault is a ConfigError."""
        yield from self._read_file(_Context((path,), self._zone.origin))
        if not self._zone.soa:
            cause = f"there is no SOA record for {self._zone.origin}"
            raise ConfigError(str(path), 1, cause, "add one, as in @ SOA ns admin 1 2h 1h 2w 5m")
        self._zone.finish()
        return self._zone

    def _read_file(self, context: _Context) -> Steps[None]:
        path = context.files[-1]
        text = decode_zone_text(self._read(path), str(path), MAX_TEXT)
        self._text += len(text)
        if self._text > MAX_TEXT:
            raise ValueError(f"the zone's files are larger than {MAX_TEXT >> 20} MiB in all")
        for entry in read_entries(text, str(path)):
            try:
                if entry.words and entry.words[0].startswith("$"):
                    yield from self._obey(entry, context)
                elif entry.words:
                    self._add(entry, context)
            except (ValueError, dns.exception.DNSException) as error:
                raise ConfigError(str(path), entry.line, str(error)) from None
            yield

    def _add(self, entry: Entry, context: _Context) -> None:
        if entry.indented and not context.owner:
            raise ValueError("the first record has no name; start its line with a name or @")
        words = [context.owner, *entry.words] if entry.indented else entry.words
        if len(words[0]) > 2 and words[0][0] == words[0][-1] == '"':
            words[0] = words[0][1:-1].replace(" ", "\\032")
        record = _read_record(words, context)
        self._zone.add(record)
        context.owner = record.name
        if not context.ttl_is_fixed:
            context.ttl = record.ttl

    def _obey(self, entry: Entry, context: _Context) -> Steps[None]:
        keyword, args = entry.words[0].upper(), entry.words[1:]
        if keyword not in _USAGES:
            fix = suggest(keyword, map(str.lower, _USAGES))
            raise ValueError(f"unknown keyword {entry.words[0]!r:.80}; {fix}")
        least, most, usage = _USAGES[keyword]
        if not least <= len(args) <= most:
            raise ValueError(f"{keyword} has the wrong number of words; write {keyword} {usage}")
        if keyword == "$ORIGIN":
            context.origin = _absolute(args[0], context.origin)
        elif keyword == "$TTL":
            try:
                context.ttl, context.ttl_is_fixed = dns.ttl.from_text(args[0]), True
            except dns.ttl.BadTTL:
                raise ValueError(f"{args[0]!r:.80} is not a TTL; write it as 3600 or 1h") from None
        elif keyword == "$INCLUDE":
            yield from self._include(args, context)
        else:
            yield from self._generate(read_range(args[0]), args[1:], context)

    def _include(self, args: list[str], context: _Context) -> Steps[None]:
        path = context.files[-1].parent / unquote(args[0])
        self._includes += 1
        try:
            if realpath(path) in map(realpath, context.files):
                circle = " -> ".join(file.name for file in (*context.files, path))
                raise ValueError(f"$INCLUDE goes in a circle: {circle}")
            if len(context.files) > MAX_DEPTH or self._includes > MAX_INCLUDES:
                raise ValueError(f"$INCLUDE is limited to {MAX_INCLUDES} files, {MAX_DEPTH} deep")
            origin = _absolute(args[1], context.origin) if args[1:] else context.origin
            yield from self._read_file(
                replace(context, files=(*context.files, path), origin=origin)
            )
        except OSError as error:
            raise ValueError(f"cannot include {path}: {error.strerror}") from None

    def _generate(self, numbers: range, words: list[str], context: _Context) -> Steps[None]:
        self._generated += len(numbers)
        if self._generated > MAX_GENERATED:
            raise ValueError(f"$GENERATE is limited to {MAX_GENERATED} records in a zone")
        for number in numbers:
            self._zone.add(_read_record([fill_in(word, number) for word in words], context))
            yield


def _absolute(name: str, origin: str) -> str:
    return dns.name.from_text(name, dns.name.from_text(origin)).to_text()


def _read_record(words: list[str], context: _Context) -> Record:
    record = parse_record(" ".join(words), context.origin, context.ttl)
    return record._replace(name=record.name.lower())
