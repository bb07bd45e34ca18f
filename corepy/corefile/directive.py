"""One directive of a Corefile, and the helpers that read it."""

from collections.abc import Callable, Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network
from types import EllipsisType
from typing import Any, TypeVar, overload

from ..redaction import hide_secrets, mark_secret
from . import values
from .errors import ConfigError, suggest
from .zones import Zones

T = TypeVar("T")
Address = tuple[str, int]


class Directive:
    """A name, its arguments, and the options in its braces, which are directives too.

    The helpers take an argument's index. Their errors name this file and line. An argument is
    required unless a default is given, which may be None.
    """

    def __init__(
        self,
        name: str,
        args: Sequence[str] = (),
        options: Sequence["Directive"] = (),
        file: str = "Corefile",
        line: int = 0,
        last_line: int = 0,
    ) -> None:
        self.name, self.args = name, list(args)
        self.file, self.line, self.last_line = file, line, last_line or line
        self._repeats: Sequence[Directive] = ()
        self._options = list(options)
        self._options_read = False

    def __repr__(self) -> str:
        words = hide_secrets(" ".join(["", self.name, *self.args]))
        return f"<{self.file}:{self.line}:{words}>"

    @property
    def occurrences(self) -> list["Directive"]:
        """For a repeatable plugin, each use of the directive in the block, from this one on."""
        return [self, *self._repeats]

    @occurrences.setter
    def occurrences(self, uses: list["Directive"]) -> None:
        self._repeats = tuple(uses[1:])

    def error(self, cause: str, fix: str = "") -> ConfigError:
        """An error to raise."""
        return ConfigError(self.file, self.line, f"{self.name}: {cause}", fix)

    @property
    def options(self) -> list["Directive"]:
        self._options_read = True
        return self._options

    def known_options(self, *names: str) -> list["Directive"]:
        """The options, after refusing any that is not one of these."""
        for option in self.options:
            if option.name not in names:
                cause = f"{self.name} has no option {option.name!r}"
                raise ConfigError(option.file, option.line, cause, suggest(option.name, names))
        return self._options

    def option(self, name: str) -> "Directive | None":
        """The last option of this name."""
        return next((option for option in reversed(self.options) if option.name == name), None)

    def refuse_unread_options(self) -> None:
        """Options that the plugin never looked at would be accepted and do nothing."""
        if not self._options_read:
            self.known_options()
        for option in self._options:
            option.refuse_unread_options()

    def expect(self, least: int, most: int | None = -1, usage: str = "") -> list[str]:
        """The arguments, if there are `least` to `most` of them (by default, exactly `least`).

        With `most=None` there is no upper limit. `usage` shows them, as in "HOST [PORT]".
        """
        most = least if most == -1 else most
        fix = f"write: {self.name} {usage}".rstrip() if usage or most == 0 else ""
        if len(self.args) < least:
            raise self.error("an argument is missing", fix)
        if most is not None and len(self.args) > most:
            raise self.error(f"the argument {self.args[most]!r} is one too many", fix)
        return self.args

    def value(self, index: int, parse: Callable[[str], T], default: T | EllipsisType = ...) -> T:
        """An argument, read by any function that raises ValueError."""
        if index >= len(self.args):
            if isinstance(default, EllipsisType):
                raise self.error(f"argument {index + 1} is missing")
            return default
        try:
            return parse(self.args[index])
        except ValueError as error:
            raise self.error(str(error)) from None

    @overload
    def text(self, index: int = 0, default: str = ...) -> str: ...
    @overload
    def text(self, index: int = 0, default: str | None = ...) -> str | None: ...
    def text(self, index: int = 0, default: Any = ...) -> Any:
        return self.value(index, str, default)

    def secret(self, index: int = 0) -> str:
        """An argument that no error, log entry or command shows from now on."""
        return self.value(index, mark_secret)

    @overload
    def integer(
        self, index: int = 0, default: int = ..., *, low: int = ..., high: int = ...
    ) -> int: ...
    @overload
    def integer(
        self, index: int = 0, default: int | None = ..., *, low: int = ..., high: int = ...
    ) -> int | None: ...
    def integer(
        self, index: int = 0, default: Any = ..., *, low: int = 0, high: int = 2**63 - 1
    ) -> Any:
        return self.value(index, lambda text: values.parse_integer(text, low, high), default)

    @overload
    def duration(self, index: int = 0, default: float = ...) -> float: ...
    @overload
    def duration(self, index: int = 0, default: float | None = ...) -> float | None: ...
    def duration(self, index: int = 0, default: Any = ...) -> Any:
        """Seconds from a Go duration that is not negative."""
        seconds = self.value(index, values.parse_duration, default)
        if index < len(self.args) and seconds < 0:
            raise self.error(f"the duration {self.args[index]} is negative")
        return seconds

    @overload
    def choice(self, index: int, words: Iterable[str], default: str = ...) -> str: ...
    @overload
    def choice(self, index: int, words: Iterable[str], default: str | None) -> str | None: ...
    def choice(self, index: int, words: Iterable[str], default: Any = ...) -> Any:
        known = list(words)
        if index >= len(self.args) and default is ...:
            raise self.error("an argument is missing", f"add one of: {', '.join(known)}")
        word = self.text(index, default)
        if index < len(self.args) and word not in known:
            raise self.error(f"unknown word {word!r}", suggest(word, known))
        return word

    @overload
    def address(self, index: int = 0, default: Address = ...) -> Address: ...
    @overload
    def address(self, index: int = 0, default: Address | None = ...) -> Address | None: ...
    def address(self, index: int = 0, default: Any = ...) -> Any:
        """HOST:PORT."""
        return self.value(index, values.parse_address, default)

    def network(self, index: int = 0) -> IPv4Network | IPv6Network:
        """A CIDR, or one address."""
        return self.value(index, values.parse_network)

    def regex(self, index: int = 0) -> Any:
        """A compiled RE2 pattern, which has the methods of one from `re`."""
        return self.value(index, values.parse_regex)

    def zones(self, start: int = 0, default: Iterable[str] = ()) -> Zones:
        """The arguments from `start` on as zones, or `default` if there are none."""
        try:
            return Zones(self.args[start:] or default)
        except ValueError as error:
            raise self.error(str(error)) from None

    def fallthrough(self) -> Zones:
        """The zones of the `fallthrough [ZONES...]` option: all if it names none."""
        option = self.option("fallthrough")
        return option.zones(default=["."]) if option else Zones()
