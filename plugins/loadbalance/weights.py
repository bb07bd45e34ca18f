"""The file of `loadbalance weighted`: a name on a line, then lines of an address and its weight."""

import logging
from ipaddress import ip_address
from pathlib import Path

from corepy import Block, ConfigError, Directive, Steps, decode_text, normalize_name, parse_integer

from ..shared.datafile import DataFile, Reader, last_good, lines_of

Weights = dict[tuple[str, bytes], int]
"""By name and packed address."""


class WeightFile(DataFile[Weights]):
    kept = "the earlier weights stay"

    def __init__(self, directive: Directive, block: Block, log: logging.Logger) -> None:
        super().__init__(block.path(directive.expect(2, usage="weighted FILE")[1]), 30, block, log)
        self._directive = directive
        if option := directive.option("reload"):
            option.expect(1, usage="DURATION")
            self.interval = option.duration()
        self.weights: Weights = {}
        if block.checking and block.read_file(directive, self.path):
            self.check()

    async def open(self) -> None:
        try:
            await self.start(await last_good(self.block, "weights", self.path))
        except OSError as error:
            if not self.interval:
                fix = "check its path and permissions"
                raise self._directive.error(self.describe(error), fix) from None
            self.complain(error, "all addresses weigh the same until it can be read")
        self.block.spawn(self.follow())

    def parse(self, path: Path, read: Reader) -> Steps[Weights]:
        return _parse(decode_text(read(path), str(path)), path)

    def take(self, data: Weights, *, edited: bool) -> None:
        self.weights = data
        if edited:
            self.log.info("read %s again", self.path)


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
