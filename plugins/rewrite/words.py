"""The words of one rule. CoreDNS reads a rule's block as if it were one line."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from corepy import Block, ConfigError, Directive, find_placeholder, suggest

T = TypeVar("T")


class Words:
    def __init__(self, directive: Directive, block: Block) -> None:
        self.block, self._directive = block, directive
        self._words = deque((word, directive) for word in directive.args)
        for line in directive.options:
            self._words += ((word, line) for word in (line.name, *line.args))
        self._line = directive

    def __len__(self) -> int:
        return len(self._words)

    def peek(self, ahead: int = 0) -> str:
        """A word to come, in lower case; empty past the end."""
        return self._words[ahead][0].lower() if ahead < len(self._words) else ""

    def take(self, what: str) -> str:
        if not self._words:
            raise self.error(f"the {what} is missing")
        word, self._line = self._words.popleft()
        return word

    def value(self, what: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.take(what))
        except ValueError as error:
            raise self.error(str(error)) from None

    def optional(self, *keywords: str) -> str | None:
        """Take the next word if it is one of these."""
        return self.take("keyword").lower() if self.peek() in keywords else None

    def choice(self, what: str, keywords: Iterable[str]) -> str:
        known = list(keywords)
        if not self._words:
            raise self.error(f"the {what} is missing", f"add one of: {', '.join(known)}")
        word = self.take(what)
        if word.lower() not in known:
            raise self.error(f"unknown {what} {word!r}", suggest(word, known))
        return word.lower()

    def finish(self) -> None:
        if self._words:
            cause = f"the word {self.take('word')!r} is one too many"
            raise self.error(cause, "each rule needs a rewrite of its own")

    def error(self, cause: str, fix: str = "") -> ConfigError:
        """An error at the line of the word last taken."""
        return ConfigError(self._line.file, self._line.line, f"rewrite: {cause}", fix)

    def warn_of_placeholder(self, text: str, fix: str) -> None:
        if found := find_placeholder(text):
            self.warn(f"{found} is not expanded here, and stays as it is; {fix}")

    def warn(self, message: str) -> None:
        self.block.warn(self._directive, message)
