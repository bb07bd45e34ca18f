"""What these commands have in common at the terminal."""

import argparse
import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from corepy import parse_duration, parse_integer, printable
from corepy.kube import Source
from corepy.kube.client import ApiError, connect

from .cluster import Cluster
from .errors import DeployError

_TIMEOUT = "COREPY_ROLLOUT_TIMEOUT"


def new_parser(name: str, description: str, *, writes: bool = True) -> argparse.ArgumentParser:
    limit = f"A rollout fails after 3m with no progress; set {_TIMEOUT} to change that."
    parser = argparse.ArgumentParser(
        prog=f"corepy {name}",
        description=description,
        epilog=limit if writes else None,
        allow_abbrev=False,
    )
    group = parser.add_argument_group("the cluster")
    group.add_argument(
        "--kubeconfig", metavar="F", type=Path, help="default: $KUBECONFIG, or ~/.kube/config"
    )
    group.add_argument("--context", metavar="C", help="default: the current context")
    if writes:
        group.add_argument("--yes", action="store_true", help="do not ask first")
    return parser


def add_content_flags(parser: argparse.ArgumentParser) -> None:
    """Those that `up` and `install` share."""
    parser.add_argument(
        "--plugin",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="ship this file, and load it if it ends in .py; may be repeated",
    )
    parser.add_argument(
        "--corefile", metavar="FILE", type=Path, help="use this in place of the cluster's Corefile"
    )
    parser.add_argument("--replicas", metavar="N", type=_count, help="run this many pods")
    parser.add_argument("--dry-run", action="store_true", help="print the change, and make none")


def image_name(text: str) -> str:
    if text.split() != [text]:
        raise argparse.ArgumentTypeError(f"{text!r} is not an image's name, such as corepy:dev")
    return text


def _count(text: str) -> int:
    try:
        return parse_integer(text, 1, 2**31 - 1)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(
    flags: argparse.Namespace, work: Callable[[Cluster, argparse.Namespace], Awaitable[int]]
) -> int:
    async def connected() -> int:
        flags.timeout = _timeout()
        async with connect(Source(kubeconfig=flags.kubeconfig, context=flags.context)) as client:
            say(f"Context {client.context} ({client.server})")
            return await work(Cluster(client), flags)

    try:
        return asyncio.run(connected())
    except (DeployError, ApiError) as error:
        complain(f"error: {error}")
        return 1


def _timeout() -> float:
    try:
        return parse_duration(os.environ.get(_TIMEOUT) or "3m")
    except ValueError as error:
        raise DeployError(f"{_TIMEOUT}: {error}") from None


def say(text: str) -> None:
    print(_clean(text), flush=True)


def complain(text: str) -> None:
    print(_clean(text), file=sys.stderr, flush=True)


def _clean(text: str) -> str:
    """A cluster's text, such as a pod's log, must not steer the terminal."""
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def present(lines: list[str], warnings: list[str]) -> None:
    for line in lines:
        say(line)
    for warning in warnings:
        complain(f"warning: {warning}")


def confirm(question: str) -> None:
    """The answer may come from a pipe. No answer is a no."""
    print(_clean(f"{question} [y/N] "), end="", flush=True)
    # asyncio's own handler would hold a Ctrl-C back until a line is typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline() if sys.stdin else ""
    finally:
        signal.signal(signal.SIGINT, handler)
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(flush=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise DeployError(
            "nothing was changed" + ("" if answer else "; to go on unasked, add --yes")
        )
