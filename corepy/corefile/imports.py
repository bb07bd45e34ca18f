"""The words that an `import` stands for, and the limits on all words and on nesting."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import nearest
from .files import MIB, find_files, is_glob, read_text
from .lexer import Token, tokenize
from .watching import Sources

MAX_FILE_SIZE = 16 * MIB
MAX_TOKENS = 500_000
MAX_DEPTH = 32


class Importer:
    def __init__(self, sources: Sources, warnings: list[str], checking: bool) -> None:
        self.snippets: dict[str, list[Token]] = {}
        self._sources, self._warnings, self._checking = sources, warnings, checking
        self._open: list[str] = []
        self._absent: set[str] = set()
        self._tokens_read = 0

    def queue(self, tokens: list[Token]) -> deque[Token]:
        self._tokens_read += len(tokens)
        if self._tokens_read > MAX_TOKENS:
            raise tokens[0].error(f"with its imports, the Corefile has over {MAX_TOKENS} words")
        return deque(tokens)

    def expand(self, keyword: Token, args: list[str]) -> Iterator[deque[Token]]:
        if len(args) != 1 or not args[0]:
            raise keyword.error("import takes one snippet, file or glob")
        pattern, folder = args[0], Path(keyword.file).parent
        if pattern in self.snippets:
            with self.nested(keyword, f"({pattern})"):
                yield self.queue(self.snippets[pattern])
            return
        self._sources.watch(pattern, folder)
        paths = find_files(pattern, folder)
        if not paths:
            self._warn_of_absent(keyword, f"No files matching import glob pattern: {pattern}")
        for path in paths:
            if (text := self._read_import(keyword, pattern, path)) is not None:
                with self.nested(keyword, str(path.resolve())):
                    yield self.queue(tokenize(text, str(path)))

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
