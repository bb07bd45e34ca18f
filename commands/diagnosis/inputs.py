"""What `explain`, `records` and `lint` share: their flags, and reading what these name."""

import argparse
import asyncio
import gc
import logging
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from corepy import ConfigError, printable
from corepy.kube import ApiError, Source

from . import corefile
from .chain import Chain
from .render import read_manifests
from .server import Server

BAD_USE = 2
_NAMESPACE_HELP = "the namespace to work in, and of manifests that name none"
_FILES_HELP = "read this file, folder, Kustomize folder or chart, or - for standard input"
_COREFILE_HELP = "default: the cluster's Corefile if it can be read, or else kubeadm's"

Work = Callable[[Server], Awaitable[int]]


@dataclass(frozen=True)
class Inputs:
    files: list[str]
    namespace: str | None
    conf: Path | None
    kubeconfig: Path | None
    context: str | None
    config_maps: bool = False
    """Read a live cluster's ConfigMaps too."""


def make_parser(
    command: str, description: str, epilog: str, *formats: str
) -> argparse.ArgumentParser:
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
    add("-o", "--output", choices=("text", "json", *formats), default="text")
    return parser


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not the name of a namespace")
    return text


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    flags = parser.parse_intermixed_args(arguments)
    if flags.files and (flags.kubeconfig or flags.context):
        parser.error("-f reads no cluster: leave out --kubeconfig and --context")
    return flags


def run(
    flags: argparse.Namespace, work: Work, hints: Sequence[str] = (), *, config_maps: bool = False
) -> int:
    """Do the work on what the flags name."""
    source = flags.conf, flags.kubeconfig, flags.context

    async def working() -> int:
        inputs = Inputs(flags.files or [], flags.namespace, *source, config_maps)
        async with open_server(inputs, hints) as server:
            return await work(server)

    gc.disable()  # Nearly all that is read stays to the end, so collecting only takes time.
    try:
        return asyncio.run(working())
    except ConfigError as error:
        print(printable(str(error)), file=sys.stderr)
        return BAD_USE
    finally:
        gc.enable()


@asynccontextmanager
async def open_server(inputs: Inputs, hints: Sequence[str]) -> AsyncIterator[Server]:
    """`hints` are words that may be namespaces. Raises ConfigError."""
    logging.disable(logging.WARNING)  # Plugins repeat at start what the check has said.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            chain = Chain(corefile.from_file(inputs.conf)) if inputs.conf else None
            server = _from_manifests(inputs, chain)
            server = server or await _from_cluster(inputs, chain, hints, Path(scratch))
            async with server.running():
                yield server
    finally:
        logging.disable(logging.NOTSET)


def _from_manifests(inputs: Inputs, chain: Chain | None) -> Server | None:
    files, namespace = inputs.files, inputs.namespace
    if chain and not (files or inputs.kubeconfig or inputs.context):
        sources = [x.options.source for x in chain.backends if x.options.source.manifests]
        files = [str(path) for source in sources for path in source.manifests]
        written = (source.namespace for source in sources)
        namespace = namespace or next((x for x in written if x not in ("", "default")), None)
    if not files:
        return None
    facts = read_manifests(files, namespace)
    if not (facts.inventory.services or facts.inventory.workloads or facts.inventory.pods):
        facts.unchecked.append("the manifests hold no Service or workload")
    return Server(chain or Chain(corefile.assumed()), facts)


async def _from_cluster(
    inputs: Inputs, chain: Chain | None, hints: Sequence[str], scratch: Path
) -> Server:
    from corepy.kube.client import connect

    from . import live, live_corefile

    try:
        async with connect(Source(kubeconfig=inputs.kubeconfig, context=inputs.context)) as client:
            facts = await live.read_facts(client, inputs.namespace, hints, inputs.config_maps)
            try:
                chain = chain or Chain(
                    corefile.from_cluster(await live_corefile.read_corefile(client, facts), scratch)
                )
            except (LookupError, ConfigError) as error:
                reason = str(error).replace(f"{scratch}/", "")
                facts.unchecked.append(f"the cluster's Corefile: {reason}")
                chain = Chain(corefile.assumed())
            watches = [watch for backend in chain.backends for watch in backend.watches]
            kinds = sorted({(watch.api_version, watch.kind) for watch in watches})
            return Server(chain, facts, await live.read_watched(client, facts, kinds))
    except ApiError as error:
        fix = "check the kubeconfig, or name manifests with -f"
        raise ConfigError("cannot read the cluster", 0, str(error), fix) from None
