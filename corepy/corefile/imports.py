"""The words that an `import` stands for, and the limits on all words and on nesting."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..steps import Steps
from .errors import nearest
from .files import MIB, file_stamp, find_files, is_glob, read_text
from .lexer import MAX_CHARACTERS, MAX_TOKENS, TOO_MANY_WORDS, Token, tokenizing
from .watching import Sources

MAX_FILE_SIZE = 16 * MIB
MAX_SIZE = 32 * MIB
"""Of the imported files together, comments included."""
MAX_IMPORTS = 50_000
"""Of snippets and files, however often each is imported."""
MAX_DEPTH = 32
_FEWER = "import less, or less often"


class Importer:
    def __init__(self, sources: Sources, warnings: list[str], checking: bool) -> None:
        self.snippets: dict[str, list[Token]] = {}
        self._sources, self._warnings, self._checking = sources, warnings, checking
        self._open: list[str] = []
        self._absent: set[str] = set()
        self._files: dict[tuple[str, str], list[tuple[str, list[Token]]]] = {}
        """For each pattern and folder, the real path and the words of each file."""
        self._tokens = self._characters = self._imports = self._bytes_read = 0

    def queue(self, tokens: list[Token]) -> deque[Token]:
        self._tokens += len(tokens)
        self._characters += _size_of(tokens)
        if self._tokens > MAX_TOKENS or self._characters > MAX_CHARACTERS:
            raise tokens[0].error(TOO_MANY_WORDS)
        return deque(tokens)

    def expand(self, keyword: Token, args: list[str]) -> Iterator[deque[Token] | None]:
        """The words of each file or snippet, with None wherever the work may be paused."""
        if len(args) != 1 or not args[0]:
            raise keyword.error("import takes one snippet, file or glob")
        key = pattern, folder = args[0], os.path.dirname(keyword.file)  # noqa: PTH120 - quicker
        if pattern in self.snippets:
            parts = [(f"({pattern})", self.snippets[pattern])]
        elif key in self._files:
            parts = self._files[key]
        else:
            parts = self._files[key] = yield from self._read_files(keyword, pattern, Path(folder))
        self._imports += len(parts) or 1
        if self._imports > MAX_IMPORTS:
            raise keyword.error(f"the Corefile makes over {MAX_IMPORTS} imports", _FEWER)
        for what, tokens in parts:
            with self.nested(keyword, what):
                yield self.queue(tokens)

    def _read_files(
        self, keyword: Token, pattern: str, folder: Path
    ) -> Steps[list[tuple[str, list[Token]]]]:
        stamps = map(file_stamp, find_files(pattern, folder))
        # Opening a file costs as much as reading 4 KiB.
        self._bytes_read += sum(max(4096, stamp[1] if stamp else 0) for stamp in stamps) or 4096
        if self._bytes_read > MAX_SIZE:
            limits = f"{MAX_SIZE // MIB} MiB together, or over {MAX_SIZE // 4096} in number"
            raise keyword.error(f"the imported files are over {limits}", _FEWER)
        self._sources.watch(pattern, folder)
        if not (paths := find_files(pattern, folder)):
            self._warn_of_absent(keyword, f"No files matching import glob pattern: {pattern}")
        parts, room, size = [], MAX_TOKENS - self._tokens, self._characters
        for path in paths:
            if (text := self._read_import(keyword, pattern, path)) is not None:
                parts.append((str(path.resolve()), (yield from tokenizing(text, str(path), room))))
                room -= len(parts[-1][1])
                if (size := size + _size_of(parts[-1][1])) > MAX_CHARACTERS:
                    raise keyword.error(TOO_MANY_WORDS)
        return parts

    def _read_import(self, keyword: Token, pattern: str, path: Path) -> str | None:
        try:
            return read_text(path, MAX_FILE_SIZE)
        except OSError as error:
            cause = f"cannot import {path}: {error.strerror}"
            if snippet := nearest(pattern, self.snippets):
                raise keyword.error(cause, f"did you mean the snippet {snippet!r}?") from None
            is_path = "/" in pattern and not is_glob(pattern)
            if not (self._checking and is_path and isinstance(error, FileNotFoundError)):
                fix = "name a file, or a snippet that is defined above"
                raise keyword.error(cause, fix) from None
        self._warn_of_absent(keyword, f"{path} does not exist here; it must where the server runs")
        return None

    def warn(self, token: Token, message: str) -> None:
        self._warnings.append(f"{token.file}:{token.line}: {message}")

    def _warn_of_absent(self, token: Token, message: str) -> None:
        """Once, though each block may import the same files."""
        if message not in self._absent:
            self._absent.add(message)
            self.warn(token, message)

    @contextmanager
    def nested(self, token: Token, what: str) -> Iterator[None]:
        if what != "{" and what in self._open:
            raise token.error(f"{what} imports itself", "remove this import")
        if len(self._open) >= MAX_DEPTH:
            raise token.error(f"braces and imports are nested deeper than {MAX_DEPTH}")
        self._open.append(what)
        try:
            yield
        finally:
            self._open.pop()


def _size_of(tokens: list[Token]) -> int:
    return sum(len(token.text) for token in tokens)
