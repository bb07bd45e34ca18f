"""The stored form of a zone's changes, on disk and in the cluster. See docs/plugins/update.md."""

from collections.abc import Callable
from itertools import islice
from zlib import crc32

import msgspec

from corepy import ConfigError, Steps

from .changes import Changes, Entry

VERSION = 1
_NAME = "corepy-journal"
_CHANGES_IN_A_LINE = 200
_decode_entry = msgspec.json.Decoder(Entry).decode


def line_of(entry: Entry) -> bytes:
    text = msgspec.json.encode(entry)
    return b"%08x %s\n" % (crc32(text), text)


def write_journal(changes: Changes) -> Steps[bytes]:
    """The shortest journal that has these changes."""
    lines, rest = [_header(changes.origin)], iter(changes)
    while changes.serial is not None:
        part = list(islice(rest, _CHANGES_IN_A_LINE))
        lines.append(line_of(Entry(changes.serial, changes.file, part)))
        if len(part) < _CHANGES_IN_A_LINE:
            break
        yield
    return b"".join(lines)


def read_journal(
    text: bytes, origin: str, where: str, warn: Callable[[str], object]
) -> Steps[Changes]:
    """A last line whose writing broke off is left out. Any other damage is a ConfigError."""
    changes = Changes(origin)
    if _header(origin).startswith(text):
        return changes
    header, *lines = text.split(b"\n")
    _check_header(header.decode("utf-8-sig", "replace").split(), origin, where)
    for number, line in enumerate(lines, 2):
        checksum, _, content = line.strip().partition(b" ")
        if not checksum:
            continue
        try:
            if checksum != b"%08x" % crc32(content):
                raise ValueError("its checksum is wrong")
            changes.add(_decode_entry(content))
        except (ValueError, msgspec.DecodeError) as error:
            # After a power cut, a file may have its new length with zeros for some of its data.
            rest = lines[number - 1 :]
            if rest and not (rest == [b""] and b"\0" in line):
                fix = "restore the journal from a copy, or delete the line to give up its changes"
                raise ConfigError(where, number, f"the line is damaged: {error}", fix) from None
            warn(f"{where}:{number}: the last line was not written to its end, and is left out")
        yield
    return changes


def _header(origin: str) -> bytes:
    return f"{_NAME} {VERSION} {origin}\n".encode()


def _check_header(words: list[str], origin: str, where: str) -> None:
    if words[:1] == [_NAME] and words[1:2] != [str(VERSION)]:
        cause = f"this corepy reads only journals of version {VERSION}"
        raise ConfigError(where, 1, cause, "run the release that wrote it, or a later one")
    if words != [_NAME, str(VERSION), origin]:
        raise ConfigError(where, 1, f"this is not a journal of {origin}", "move it away")
