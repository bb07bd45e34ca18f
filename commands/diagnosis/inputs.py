"""What `explain`, `records` and `lint` share: their flags, and reading what these name."""

import argparse
import asyncio
import logging
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from corepy import ConfigError, decode_text, printable
from corepy.kube import Source
from corepy.kube.manifests.derive import derive
from corepy.kube.manifests.files import (
    SUFFIXES,
    find_manifests,
    is_folder,
    read_file,
    read_objects,
)
from corepy.kube.model import Object
from corepy_plugins.shared.datafile import run_at_once

from . import corefile
from .facts import Facts
from .server import Server

BAD_USE = 2
_MAX_INPUT = 64 << 20

Work = Callable[[Server], Awaitable[int]]


def make_parser(command: str, description: str, epilog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"corepy {command}",
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-n", "--namespace", type=_namespace, help=_NAMESPACE_HELP)
    add("-f", "--filename", dest="files", metavar="PATH", action="append", help=_FILES_HELP)
    add("--kubeconfig", metavar="F", type=Path, help="default: $KUBECONFIG, or ~/.kube/config")
    add("--context", metavar="C", help="default: the kubeconfig's current context")
    add("-conf", "--conf", metavar="COREFILE", type=Path, help=_COREFILE_HELP)
    add("-o", "--output", choices=("text", "json"), default="text")
    return parser


_NAMESPACE_HELP = "the namespace to work in, and of manifests that name none"
_FILES_HELP = "read this manifest file or folder, or - for standard input, and no cluster"
_COREFILE_HELP = "default: the cluster's Corefile if it can be read, or else kubeadm's"


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not the name of a namespace")
    return text


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    flags = parser.parse_intermixed_args(arguments)
    if flags.files and (flags.kubeconfig or flags.context):
        parser.error("-f reads no cluster: leave out --kubeconfig and --context")
    return flags


def run(flags: argparse.Namespace, work: Work, hints: Sequence[str] = ()) -> int:
    """Do the work on what the flags name. `hints` are words that may be namespaces."""
    logging.disable(logging.WARNING)  # Plugins repeat at start what the check has said.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return asyncio.run(_run(flags, work, hints, Path(scratch)))
    except ConfigError as error:
        print(printable(str(error)), file=sys.stderr)
        return BAD_USE
    finally:
        logging.disable(logging.NOTSET)


async def _run(flags: argparse.Namespace, work: Work, hints: Sequence[str], scratch: Path) -> int:
    setup = corefile.from_file(flags.conf) if flags.conf else None
    files = flags.files
    if setup and not (files or flags.kubeconfig or flags.context):
        files = [str(path) for path in setup.manifests()]
    if files:
        namespace = flags.namespace or "default"
        facts = Facts(run_at_once(derive(_read_manifests(files), namespace)), namespace)
        server = Server(setup or corefile.assumed(), facts)
    else:
        server = await _from_cluster(flags, setup, hints, scratch)
    async with server.running():
        return await work(server)


def _read_manifests(names: list[str]) -> list[Object]:
    items: list[Object] = []
    for name in dict.fromkeys(names):
        if name == "-":
            text = decode_text(sys.stdin.buffer.read(_MAX_INPUT + 1), "stdin", _MAX_INPUT)
            items += run_at_once(read_objects(text, "stdin"))
        else:
            for path in find_manifests([Path(name)]):
                items += run_at_once(read_file(path))
    if not items:  # As when the command before a pipe has failed.
        fix = f"in a folder, only {', '.join(SUFFIXES)} files are read"
        name = "stdin" if names[0] == "-" else names[0]
        raise ConfigError(name, 0, "there is no object in it", fix if is_folder(Path(name)) else "")
    return items


async def _from_cluster(
    flags: argparse.Namespace, setup: corefile.Setup | None, hints: Sequence[str], scratch: Path
) -> Server:
    from corepy.kube.client import ApiError, connect

    from . import live

    try:
        async with connect(Source(kubeconfig=flags.kubeconfig, context=flags.context)) as client:
            namespace = flags.namespace or client.namespace or "default"
            facts = await live.read_facts(client, namespace, hints)
            if setup:
                return Server(setup, facts)
            try:
                files = await live.read_corefile(client)
                return Server(corefile.from_cluster(files, scratch), facts)
            except (LookupError, ConfigError) as error:
                reason = str(error).replace(f"{scratch}/", "")
                facts.unchecked.append(f"the cluster's Corefile: {reason}")
                return Server(corefile.assumed(), facts)
    except ApiError as error:
        fix = "check the kubeconfig, or name manifests with -f"
        raise ConfigError("cannot read the cluster", 0, str(error), fix) from None
