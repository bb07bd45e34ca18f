"""A zone file as entries of words (RFC 1035, section 5.1)."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from corepy import ConfigError, decode_text

from ..datafile import lines_of

MAX_ENTRY = 300_000
"""Characters: enough for the largest record with every byte escaped."""

_SPECIAL = re.compile(r'["()\\]')
_QUOTED = r'(?>(?:[^"\\]+|\\.)*)'
_TOKEN = re.compile(rf'(?P<word>(?>(?:[^\s;()"\\]+|\\.|"{_QUOTED}")+))|;.*|\S', re.DOTALL)
_QUOTE_END = re.compile(_QUOTED + '"')
_ODD = re.compile(r"\\[ -~]|\\?([^ -~])")
_ESCAPE = re.compile(rb"\\([0-2][0-9]{2})|\\(.)", re.DOTALL)
_STRAY = {
    "\\": ("the line ends in a backslash", "put a record of several lines in ( )"),
    ")": ("this ) closes nothing", "remove it"),
}


class Entry(NamedTuple):
    line: int
    indented: bool
    """So it has the owner of the record before it."""
    words: list[str]
    """With their quotes and escapes, in printable ASCII: any other byte is written as \\DDD."""


def decode_zone_text(data: bytes, name: str, limit: int) -> str:
    """Like `decode_text`, but a byte that is not UTF-8 is kept, for a zone's strings are bytes."""
    text = decode_text(data, name, limit)
    if "\ufffd" not in text or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return text
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def read_entries(text: str, file: str) -> Iterator[Entry]:
    """An entry for each line, or for all that parentheses or quotes hold together."""
    entry, depth, size = Entry(0, False, []), 0, 0
    unfinished: list[str] = []
    quote_line = 0
    for number, line in enumerate(lines_of(text), 1):
        if not depth and not unfinished:
            entry, size = Entry(number, line[:1] in " \t", []), 0
        if (size := size + len(line) + 1) > MAX_ENTRY:
            cause = f"the record is longer than {MAX_ENTRY} characters"
            raise ConfigError(file, entry.line, cause, 'look for a missing ) or "')
        if unfinished:
            unfinished.append(line)
            if not _QUOTE_END.match(line):
                continue
            line, unfinished = "\n".join(unfinished), []
        if not _SPECIAL.search(line):
            entry.words.extend(map(_in_ascii, line.partition(";")[0].split()))
        else:
            for token in _TOKEN.finditer(line):
                if token["word"]:
                    entry.words.append(_in_ascii(token[0]))
                elif token[0] == '"':
                    unfinished, quote_line = [line[token.start() :]], quote_line or number
                    break
                elif token[0] == "(":
                    depth += 1
                elif token[0] == ")" and depth:
                    depth -= 1
                elif token[0] in _STRAY:
                    raise ConfigError(file, number, *_STRAY[token[0]])
        if not depth and not unfinished:
            quote_line = 0
            yield entry
    if unfinished:
        raise ConfigError(file, quote_line, "a quote is not closed", 'add the missing "')
    if depth:
        raise ConfigError(file, entry.line, "a ( is not closed", "add a ) after the record")


def _in_ascii(word: str) -> str:
    return word if word.isascii() and word.isprintable() else _ODD.sub(_as_numbers, word)


def _as_numbers(odd: re.Match[str]) -> str:
    if odd[1] is None:
        return odd[0]
    return "".join(f"\\{byte:03d}" for byte in odd[1].encode("utf-8", "surrogateescape"))


def unquote(word: str) -> str:
    """What a word stands for, as a file's name."""
    data = _ESCAPE.sub(lambda m: m[2] or bytes([int(m[1])]), word.strip('"').encode())
    return data.decode("utf-8", "surrogateescape")
