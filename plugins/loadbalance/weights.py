"""The file of `loadbalance weighted`: a name on a line, then lines of an address and its weight."""

import logging
from ipaddress import ip_address
from pathlib import Path

from corepy import (
    Block,
    ConfigError,
    Directive,
    Steps,
    normalize_name,
    parse_integer,
    read_text,
    run_at_once,
    run_between_queries,
)

from ..shared.datafile import Stamps, lines_of

Weights = dict[tuple[str, bytes], int]
"""By name and packed address."""


class WeightFile:
    def __init__(self, directive: Directive, block: Block, log: logging.Logger) -> None:
        self._directive, self._block, self._log = directive, block, log
        self._path = block.path(directive.expect(2, usage="weighted FILE")[1])
        self._interval, self._stamps = 30.0, Stamps()
        if option := directive.option("reload"):
            option.expect(1, usage="DURATION")
            self._interval = option.duration()
        self.weights: Weights = {}
        if block.checking and (text := block.read_file(directive, self._path)):
            run_at_once(_parse(text, self._path))

    async def start(self) -> None:
        try:
            await self._read()
        except OSError as error:
            cause = f"cannot read {self._path}: {error.strerror}"
            if not self._interval:
                raise self._directive.error(cause, "check its path and permissions") from None
            self._log.warning("%s; all addresses weigh the same until it can be read", cause)
        if self._interval:
            self._block.spawn(self._stamps.follow(self._interval, self._read_again))

    async def _read(self) -> None:
        with self._stamps.reading(self._path):
            text = read_text(self._path)
        self.weights = await run_between_queries(_parse(text, self._path))

    async def _read_again(self) -> None:
        try:
            await self._read()
        except (OSError, ConfigError) as error:
            if not self._stamps.failed_again:
                self._log.error("the earlier weights stay: %s", error)
        else:
            self._log.info("read %s again", self._path)


def _parse(text: str, path: Path) -> Steps[Weights]:
    weights: Weights = {}
    name = None
    for number, line in enumerate(lines_of(text), 1):
        try:
            match line.partition("#")[0].split():
                case [word]:
                    if _packed(word):
                        raise ValueError(f"the address {word} has no weight")
                    name = normalize_name(word)
                case [word, weight]:
                    if (address := _packed(word)) is None:
                        raise ValueError(f"{word!r} is not an IP address")
                    if name is None:
                        raise ValueError("no line above it names a domain")
                    weights.setdefault((name, address), parse_integer(weight, 1, 255))
                case [_, *_]:
                    raise ValueError("the line has more than two words")
        except ValueError as error:
            fix = "write a line with the name, and then lines of ADDRESS WEIGHT"
            raise ConfigError(str(path), number, str(error), fix) from None
        yield
    return weights


def _packed(word: str) -> bytes | None:
    try:
        return ip_address(word).packed
    except ValueError:
        return None
