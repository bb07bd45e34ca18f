"""The `corepy` command."""

import argparse
import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path

from .corefile.errors import ConfigError, suggest
from .corefile.values import parse_integer
from .plugin.base import Configuration, Host
from .plugin.loader import load_configuration
from .plugin.overlay import load_with_overlay
from .plugin.registry import installed_plugins, origin_of, registered
from .report.logs import log_to_stdout, printable
from .report.output import STDOUT
from .server.process import run, version_lines

DEFAULT_COREFILE = "Corefile"
_WITHOUT_COREFILE = ". {\n    whoami\n    log\n}\n"


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    _fill_closed_descriptors()
    try:
        if arguments and not arguments[0].startswith("-"):
            return _run_command(arguments[0], arguments[1:])
        return _run_server(_parser().parse_args(arguments))
    except ConfigError as error:
        STDOUT.flush()
        print(printable(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _discard(1)  # Python would complain again when it flushes at exit
        return 141
    finally:
        STDOUT.flush()


def _run_command(name: str, arguments: list[str]) -> int:
    commands = registered("corepy.commands")
    if name not in commands:
        fix = f"write -conf {name}" if Path(name).is_file() else suggest(name, sorted(commands))
        print(f"corepy: unknown command {name!r}; {fix}", file=sys.stderr)
        return 2
    command: Callable[[list[str]], int] = commands[name].load()
    return command(arguments)


def add_corefile_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-conf", "--conf", metavar="FILE", help="the Corefile (default: ./Corefile)"
    )
    parser.add_argument(
        *("-dns.port", "--dns.port", "-p", "--p"),
        dest="port",
        type=port,
        default=53,
        help="the port of blocks that name none (default: 53)",
    )


def port(text: str) -> int:
    return parse_integer(text, 0, 65535)


def _parser() -> argparse.ArgumentParser:
    commands = ", ".join(sorted(registered("corepy.commands")))
    parser = argparse.ArgumentParser(
        prog="corepy",
        description="A DNS server that reads a CoreDNS Corefile.",
        epilog=f"commands (see corepy COMMAND -h): {commands}",
        allow_abbrev=False,
    )
    add_corefile_flags(parser)
    parser.add_argument(
        "-overlay", "--overlay", metavar="FILE", help="lay this file's lines over the Corefile"
    )
    parser.add_argument("-pidfile", "--pidfile", metavar="FILE", help="write the process id here")
    for flag, meaning in {
        "plugins": "list the plugins, also those that the Corefile loads, and exit",
        "quiet": "print no banner at start",
        "version": "print the version and exit",
    }.items():
        parser.add_argument(f"-{flag}", f"--{flag}", action="store_true", help=meaning)
    parser.add_argument("-help", action="help", help=argparse.SUPPRESS)
    return parser


def _run_server(flags: argparse.Namespace) -> int:
    if flags.version:
        print("\n".join(version_lines()))
        return 0
    if flags.plugins:
        _list_plugins(flags.conf)
        return 0
    path, text = flags.conf or DEFAULT_COREFILE, None
    if flags.conf == "stdin":
        text = sys.stdin.read()
    elif not flags.conf and not Path(path).exists():
        text = _WITHOUT_COREFILE

    def load(host: Host) -> Configuration:
        if flags.overlay:
            return load_with_overlay(path, text, flags.overlay, port=flags.port, host=host)
        return load_configuration(path, text, port=flags.port, host=host)

    log_to_stdout()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # for a plugin's own print()
    try:
        return run(load, flags.quiet, flags.pidfile)
    finally:
        _flush_printed()


def _flush_printed() -> None:
    """What a plugin printed and nobody reads must not change the exit code."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        _discard(1)


def _discard(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


def _fill_closed_descriptors() -> None:
    """Otherwise a socket would get the number of a standard stream, and with it the log."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            _discard(descriptor)


def _list_plugins(conf: str | None) -> None:
    origins = {name: origin_of(point) for name, point in installed_plugins().items()}
    try:
        if conf or Path(DEFAULT_COREFILE).exists():
            for block in load_configuration(conf or DEFAULT_COREFILE, checking=True).blocks:
                origins |= block.origins
    finally:  # with a broken Corefile the list is wanted all the more
        width = max(map(len, origins), default=0)
        for name, origin in sorted(origins.items()):
            print(f"{name:{width}}  {origin}")
