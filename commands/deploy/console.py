"""What `corepy install` and `corepy uninstall` have in common at the terminal."""

import argparse
import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from corepy import parse_duration, printable
from corepy.kube import Source
from corepy.kube.client import ApiError, connect

from .cluster import Cluster
from .errors import SwapError
from .plan import Plan

_TIMEOUT = "COREPY_ROLLOUT_TIMEOUT"


def new_parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"corepy {name}",
        description=description,
        epilog=f"A rollout fails after 3m with no progress; set {_TIMEOUT} to change that.",
        allow_abbrev=False,
    )
    group = parser.add_argument_group("the cluster")
    group.add_argument(
        "--kubeconfig", metavar="F", type=Path, help="default: $KUBECONFIG, or ~/.kube/config"
    )
    group.add_argument("--context", metavar="C", help="default: the current context")
    group.add_argument("--yes", action="store_true", help="do not ask first")
    group.add_argument("--no-wait", action="store_true", help="do not wait for the new pods")
    return parser


def run(
    flags: argparse.Namespace, work: Callable[[Cluster, argparse.Namespace], Awaitable[int]]
) -> int:
    async def connected() -> int:
        flags.patience = _patience()
        async with connect(Source(kubeconfig=flags.kubeconfig, context=flags.context)) as client:
            say(f"Context {client.context} ({client.server})")
            return await work(Cluster(client), flags)

    try:
        return asyncio.run(connected())
    except (SwapError, ApiError) as error:
        complain(f"error: {error}")
        return 1


def _patience() -> float:
    try:
        return parse_duration(os.environ.get(_TIMEOUT) or "3m")
    except ValueError as error:
        raise SwapError(f"{_TIMEOUT}: {error}") from None


def say(text: str) -> None:
    print(_clean(text), flush=True)


def complain(text: str) -> None:
    print(_clean(text), file=sys.stderr, flush=True)


def _clean(text: str) -> str:
    """A cluster's text, such as a pod's log, must not steer the terminal."""
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


async def present(cluster: Cluster, plan: Plan) -> None:
    for line in await plan.describe(cluster):
        say(line)
    for warning in plan.warnings:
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
        raise SwapError("nothing was changed" + ("" if answer else "; to go on unasked, add --yes"))
