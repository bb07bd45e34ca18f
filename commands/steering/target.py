"""What the commands share: their flags, and the way to their servers."""

import argparse
import json
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from corepy import ConfigError
from corepy.control.client import (
    CONTROL_VARIABLE,
    TOKEN_VARIABLE,
    ControlClient,
    inherited_addresses,
)
from corepy.control.cluster import CONTROL_PORT, connect_to_pods, dns_pods
from corepy.control.endpoint import ControlError
from corepy.control.kubectl import Kubectl

from .errors import CommandError, complain

DNS_NAMESPACE = "kube-system"
_WHERE = f"""
The server is the one at --address, or else in the cluster of --kubeconfig or --context, or else
at ${CONTROL_VARIABLE}, or else in kubectl's current cluster.
${TOKEN_VARIABLE} is its token, if any."""


def make_parser(command: str, description: str, examples: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"corepy {command}",
        description=description,
        epilog=f"examples:\n{examples}\n{_WHERE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--address", metavar="HOST:PORT", action="append", help="of control; may be repeated")
    add("--kubeconfig", metavar="F", type=Path, help="default: $KUBECONFIG, or ~/.kube/config")
    add("--context", metavar="C", help="default: the kubeconfig's current context")
    add("-o", "--output", choices=("text", "json"), default="text")
    return parser


class Target:
    """Either some addresses, or a cluster: then it has a `kubectl`."""

    def __init__(self, flags: argparse.Namespace) -> None:
        names_cluster = flags.kubeconfig or flags.context
        if flags.address and names_cluster:
            raise CommandError("--address reads no cluster; leave out --kubeconfig and --context")
        self.inherited = not (flags.address or names_cluster) and bool(inherited_addresses())
        self._addresses = inherited_addresses() if self.inherited else flags.address
        self._token = os.environ.get(TOKEN_VARIABLE)
        self._pods: list[str] = []
        with self._looking():
            self.kubectl = None if self._addresses else Kubectl(flags.kubeconfig, flags.context)

    @contextmanager
    def connect(self) -> Iterator[ControlClient]:
        if not self.kubectl:
            yield ControlClient(self._addresses, token=self._token)
            return
        with self._looking():
            pods = self._pods = dns_pods(self.kubectl, DNS_NAMESPACE)
        with connect_to_pods(
            self.kubectl, DNS_NAMESPACE, pods, CONTROL_PORT, self._token
        ) as client:
            yield client

    def has_other_pods(self) -> bool:
        """Whether replicas have come or gone since `connect`."""
        return bool(self.kubectl and dns_pods(self.kubectl, DNS_NAMESPACE) != self._pods)

    @contextmanager
    def _looking(self) -> Iterator[None]:
        try:
            yield
        except ControlError as error:
            others = f"for a server outside a cluster, give --address or set {CONTROL_VARIABLE}"
            raise ControlError(f"{error} ({others})") from None


def run_command(
    parser: argparse.ArgumentParser,
    arguments: list[str],
    work: Callable[[argparse.Namespace], None],
) -> int:
    flags = parser.parse_intermixed_args(arguments)
    # Unwind on these too, so that no port-forward is left behind.
    ending = [x for x in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(x) is signal.SIG_DFL]
    for number in ending:
        signal.signal(number, _exit)
    try:
        work(flags)
    except (CommandError, ConfigError, ControlError, ValueError) as error:
        complain(parser.prog.split()[-1], error)
        return 1
    finally:
        for number in ending:
            signal.signal(number, signal.SIG_DFL)
    return 0


def _exit(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
