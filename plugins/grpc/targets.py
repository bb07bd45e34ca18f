"""The TO arguments of `grpc`: addresses, resolv.conf files and Unix sockets."""

from pathlib import Path
from typing import NamedTuple

from corepy import Block, Directive, format_address

from ..shared.upstreams import is_address, parse_nameservers, split_host

MAX_UPSTREAMS = 15
_PORTS = {"dns": 53, "grpc": 443}


class Target(NamedTuple):
    host: str | None = None
    port: int | None = None
    path: str | None = None

    @property
    def name(self) -> str:
        return format_address(self.host, self.port or 0) if self.host else f"unix://{self.path}"


def read_targets(directive: Directive, block: Block) -> list[Target]:
    targets: list[Target] = []
    for text in directive.args[1:]:
        try:
            targets += _read(text, directive, block)
        except ValueError as error:
            raise directive.error(str(error)) from None
    if len(targets) > MAX_UPSTREAMS:
        raise directive.error(f"it has {len(targets)} upstreams", f"keep {MAX_UPSTREAMS} at most")
    return targets


def _read(text: str, directive: Directive, block: Block) -> list[Target]:
    scheme, rest = text.split("://", 1) if "://" in text else ("dns", text)
    if scheme == "unix" and rest:
        return [Target(path=rest)]
    if scheme not in _PORTS:
        raise ValueError(f"cannot send gRPC to {text!r}; write an address or unix://PATH")
    if "/" not in rest and not Path(rest).is_file():
        host, port = split_host(rest, _PORTS[scheme])
        if not is_address(host):
            raise ValueError(f"{text!r} is not an IP address or a file")
        return [Target(host, port)]
    content = block.read_file(directive, Path(rest))
    hosts = parse_nameservers(content or "")
    if not hosts and content is not None:
        if not block.checking:
            raise ValueError(f"{rest} names no nameserver")
        block.warn(directive, f"{rest} names no nameserver here; it must where the server runs")
    return [Target(host, _PORTS["dns"]) for host in hosts]
