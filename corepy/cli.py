"""The `corepy` program: the server, with CoreDNS's flags, or else one of the commands."""

import argparse
import os
import re
import sys
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

from .corefile.errors import ConfigError
from .corefile.values import parse_integer
from .plugin.base import Configuration, Host
from .plugin.loader import load_configuration, loading
from .plugin.overlay import loading_with_overlay
from .plugin.registry import installed_plugins, origin_of
from .report.logs import log_to_stdout, printable
from .report.output import STDOUT
from .server.process import run, version_lines
from .steps import Steps

DEFAULT_COREFILE = "Corefile"
COMPLETE_VARIABLE = "_COREPY_COMPLETE"
"""A shell sets it when it asks how a command line may go on."""
_FOR_COMMANDS = re.compile(r"[^-]|-n|--(namespace|context|kubeconfig)")
_HELP = {"-h", "-help", "--help"}
_FLAGS = {
    "conf": ("FILE", "The Corefile. Default: ./Corefile."),
    "dns.port": ("PORT", "The port of blocks that name none. Default: 53. Also -p."),
    "overlay": ("FILE", "Lay this file's lines over the Corefile."),
    "pidfile": ("FILE", "Write the process id here."),
    "plugins": ("", "List the plugins, also those that the Corefile loads, and exit."),
    "quiet": ("", "Print no banner at start."),
    "version": ("", "Print the version and exit."),
}
_WITHOUT_COREFILE = ". {\n    whoami\n    log\n}\n"


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    _fill_closed_descriptors()
    try:
        if COMPLETE_VARIABLE in os.environ or (arguments and _FOR_COMMANDS.match(arguments[0])):
            return _run_command(arguments)
        if _HELP.intersection(arguments):
            return _run_command(["--help"])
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


def _run_command(arguments: list[str]) -> int:
    """The commands are built on the core, so it finds them by name, and only when they are run."""
    status: int = import_module("corepy_commands.app").main(arguments)
    _flush_printed()
    return status


def server_flags() -> list[tuple[str, str]]:
    """Each with its meaning, for the help."""
    return [(f"-{name} {value}".strip(), meaning) for name, (value, meaning) in _FLAGS.items()]


def port(text: str) -> int:
    return parse_integer(text, 0, 65535)


def _parser() -> argparse.ArgumentParser:
    usage = "corepy [SERVER FLAGS], or corepy COMMAND; see corepy --help"
    parser = argparse.ArgumentParser("corepy", usage, add_help=False, allow_abbrev=False)
    for name, (value, _) in _FLAGS.items():
        spellings = f"-{name}", f"--{name}"
        if name == "dns.port":
            parser.add_argument(*spellings, "-p", "--p", dest="port", type=port, default=53)
        else:
            parser.add_argument(*spellings, action="store" if value else "store_true")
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

    def load(host: Host) -> Steps[Configuration]:
        if flags.overlay:
            return loading_with_overlay(path, text, flags.overlay, port=flags.port, host=host)
        return loading(path, text, port=flags.port, host=host)

    log_to_stdout()
    if isinstance(sys.stdout, TextIOWrapper):
        # A plugin's print() writes whole lines, so that the log does not cut into them.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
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
