"""The servers that a command steers or reads: those at some addresses, or a cluster's replicas."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial, wraps
from typing import Any

import click

from corepy.control.client import (
    CONTROL_VARIABLE,
    TOKEN_VARIABLE,
    ControlClient,
    inherited_addresses,
)
from corepy.control.cluster import ClusterConnection
from corepy.control.endpoint import ControlError
from corepy.kube import Source

from .. import app, terminal
from ..errors import CANNOT_START, FAILED, CommandError

Command = Callable[..., int | None]


class Servers:
    cluster: ClusterConnection | None = None
    namespace: str | None = None
    """The command is about the pods of this namespace, or else about every client."""
    needs_all = True
    """`client` fails unless corepy's replicas, and they alone, answer."""

    def __init__(self, addresses: list[str], source: Source) -> None:
        names_cluster = source.kubeconfig or source.context
        if addresses and names_cluster:
            raise click.UsageError(
                "--address reads no cluster; leave out --kubeconfig or --context"
            )
        self.inherited = not (addresses or names_cluster) and bool(inherited_addresses())
        """They are those of the `corepy run` around this process."""
        self.source, self.addresses = (
            source,
            inherited_addresses() if self.inherited else addresses,
        )
        self._pods: list[str] = []
        if not self.addresses:
            self.cluster = ClusterConnection(source)

    @cached_property
    def client(self) -> ControlClient:
        token = os.environ.get(TOKEN_VARIABLE)
        if self.cluster:
            self._pods = self.cluster.pods(check=self.needs_all)
            return self.cluster.control(self._pods, token=token, check=self.needs_all)
        try:
            return ControlClient(self.addresses, token=token)
        except ValueError as error:
            raise CommandError(str(error), CANNOT_START) from None

    def find_again(self) -> None:
        """Take up the replicas that have come since `client` was first used."""
        if self.cluster and self.cluster.pods(check=self.needs_all) != self._pods:
            vars(self).pop("client", None)

    def say_nothing_found(self, what: str) -> None:
        where = f" for the namespace {self.namespace}; -A covers all" if self.namespace else ""
        terminal.say(f"There is no {what}{where}.", err=True)


def server_options_with(*formats: str) -> Callable[[Command], Command]:
    """`server_options`, with more formats for -o."""
    return partial(server_options, formats=formats)


def server_options(command: Command, formats: tuple[str, ...] = ()) -> Command:
    """The flags that choose the servers and the namespace. The command gets them as `servers`."""

    @app.namespace_option("Only its pods. In a cluster, the default is the context's.")
    @click.option("-A", "--all-namespaces", is_flag=True, help="Every client, pod or not.")
    @click.option(
        "--address",
        metavar="HOST:PORT",
        multiple=True,
        help=f"A control API, and no cluster; may be repeated. Default: ${CONTROL_VARIABLE}.",
    )
    @app.cluster_options
    @app.output_option(*formats)
    @wraps(command)
    def with_servers(
        namespace: str | None, all_namespaces: bool, address: list[str], source: Source, **more: Any
    ) -> int | None:
        if namespace and all_namespaces:
            raise click.UsageError("-n and -A contradict each other; leave one out")
        servers = Servers(address, source)
        with servers.cluster or ExitStack():
            usual = servers.cluster.api.namespace if servers.cluster else None
            servers.namespace = None if all_namespaces else namespace or usual
            try:
                return command(servers=servers, **more)
            except ControlError as error:
                raise CommandError(str(error), FAILED if error.status else CANNOT_START) from None

    return with_servers
