"""The flags that make a report a gate, and the file of allowed hosts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corepy import ConfigError, read_text
from corepy.control.fields import read_moment
from corepy.control.pattern import read_pattern

from .. import app, terminal

if TYPE_CHECKING:
    from corepy.control.gate import Evidence, Verdict

_HEADING = "# The outside hosts that may be looked up, one on each line. * stands for any text.\n"
_PLAIN_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
"""Any other name from a query, such as `*.com`, must not become a pattern."""


@dataclass(frozen=True)
class Gate:
    since: float | None = None
    fail_on: Sequence[str] = ()
    allow: Sequence[str] = ()
    file_to_extend: Path | None = None

    @property
    def is_wanted(self) -> bool:
        return bool(self.fail_on or self.file_to_extend)

    def apply(self, evidence: "Evidence") -> "Verdict | None":
        allow = list(self.allow)
        if path := self.file_to_extend:
            hosts = {leak.host or "" for leak in evidence.leaks(allow)}
            allow += (new := sorted(filter(_PLAIN_HOST.fullmatch, hosts)))
            _append(path, new)
            terminal.say(f"Added {len(new)} host{'s' * (len(new) != 1)} to {path}.", err=True)
        return evidence.verdict(self.fail_on, allow) if self.fail_on else None


def gate_options(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """The command gets them as one `gate`."""

    @click.option(
        "--fail-on",
        metavar="outside|failed",
        multiple=True,
        type=app.parsed_by(_conditions),
        help="Exit with 1 after such a look-up, or without proof that there was none.",
    )
    @click.option(
        "--allow",
        metavar="HOST",
        multiple=True,
        type=app.parsed_by(read_pattern),
        help="Do not fail for this host. * stands for any text. May be repeated.",
    )
    @click.option(
        "--allow-file", type=click.Path(path_type=Path), help="Allowed hosts, one on each line."
    )
    @click.option("--write-allow-file", is_flag=True, help="Add the outside hosts to that file.")
    @click.option(
        "--since",
        metavar="TIME",
        type=app.parsed_by(read_moment),
        help="An age such as 5m, or an RFC 3339 time.",
    )
    @wraps(command)
    def with_gate(
        fail_on: Sequence[list[str]],
        allow: Sequence[str],
        allow_file: Path | None,
        write_allow_file: bool,
        since: float | None,
        **more: Any,
    ) -> int | None:
        if write_allow_file and not allow_file:
            raise click.UsageError("--write-allow-file needs --allow-file FILE")
        if (allow or allow_file) and not (fail_on or write_allow_file):
            raise click.UsageError("allowed hosts do nothing without --fail-on outside or failed")
        if allow_file and (allow_file.exists() or not write_allow_file):
            allow = [*allow, *_read_hosts(allow_file)]
        conditions = [word for words in fail_on for word in words]
        to_extend = allow_file if write_allow_file else None
        return command(gate=Gate(since, conditions, allow, to_extend), **more)

    return with_gate


def _conditions(text: str) -> list[str]:
    if not {"outside", "failed"}.issuperset(words := text.split(",")):
        raise ValueError(f"{text!r:.80} is not outside, failed or outside,failed")
    return words


def _read_hosts(path: Path) -> list[str]:
    try:
        lines = read_text(path).split("\n")
    except OSError as error:
        fix = "--write-allow-file makes it"
        raise ConfigError(str(path), 0, f"cannot read it: {error.strerror}", fix) from None
    hosts = []
    for number, line in enumerate(lines, 1):
        try:
            hosts += [read_pattern(text)] if (text := line.partition("#")[0].strip()) else []
        except ValueError as error:
            raise ConfigError(str(path), number, str(error)) from None
    return hosts


def _append(path: Path, hosts: list[str]) -> None:
    """Comments and patterns stay as they are."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            old = file.read()
            text = "" if old.endswith(b"\n") else "\n" * bool(hosts) if old else _HEADING
            text += "".join(f"{host}\n" for host in hosts)
            file.write(text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode())
    except OSError as error:
        raise ConfigError(str(path), 0, f"cannot write it: {error.strerror}") from None
