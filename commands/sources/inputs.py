"""The flags that say what to read, and reading it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from corepy.kube import Source

from .. import app
from . import corefile
from .chain import Chain
from .facts import Facts
from .manifests import read_manifests


@dataclass(frozen=True)
class Inputs:
    files: Sequence[str] = ()
    namespace: str | None = None
    conf: Path | None = None
    source: Source = field(default_factory=Source)
    for_lint: bool = False
    """Read a live cluster's ConfigMaps, webhooks, monitors and all its routes too."""

    def own_chain(self) -> Chain | None:
        return Chain(corefile.from_file(self.conf)) if self.conf else None

    def manifests(self, chain: Chain | None) -> tuple[Sequence[str], str | None]:
        """What to read, and its namespace. A Corefile may name them. None mean a cluster."""
        if self.files or not chain or self.source != Source():
            return self.files, self.namespace
        sources = [x.options.source for x in chain.backends if x.options.source.manifests]
        written = (x.namespace for x in sources if x.namespace not in ("", "default"))
        files = [str(path) for source in sources for path in source.manifests]
        return files, self.namespace or next(written, None)

    async def read(self, hints: Sequence[str], scratch: Path) -> tuple[Chain, Facts]:
        files, namespace = self.manifests(chain := self.own_chain())
        if files:
            return chain or Chain(corefile.assumed()), read_manifests(files, namespace)
        from ..cluster import connect  # Manifests are spared the import of aiohttp.
        from . import live

        async with connect(self.source) as cluster:
            facts = await live.read_facts(cluster.client, namespace, hints, self.for_lint)
            facts.source = self.source
            return await live.read_dns(cluster.client, facts, chain, scratch), facts


def input_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """-f, -n, -conf and the cluster's flags, which the command gets as one `inputs`."""

    @click.option(
        *("-f", "--filename", "files"),
        type=click.Path(readable=False, allow_dash=True),
        multiple=True,
        help="Read this file, folder, Kustomize folder or chart, or - for standard input, "
        "and no cluster. May be repeated.",
    )
    @app.namespace_option("The namespace to work in, and that of manifests that name none.")
    @app.cluster_options
    @click.option(
        *("-conf", "--conf"),
        type=click.Path(path_type=Path, readable=False),
        help="The Corefile. Default: the cluster's if it can be read, or else kubeadm's.",
    )
    @functools.wraps(function)
    def with_inputs(
        files: Sequence[str], namespace: str | None, conf: Path | None, source: Source, **more: Any
    ) -> Any:
        if files and source != Source():
            raise click.UsageError("-f reads no cluster: leave out --kubeconfig and --context")
        return function(inputs=Inputs(files, namespace, conf, source), **more)

    return with_inputs
