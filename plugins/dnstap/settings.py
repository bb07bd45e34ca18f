"""Reading one `dnstap` directive."""

import ssl
from collections.abc import Hashable
from dataclasses import dataclass
from socket import gethostname

from corepy import VERSION, Block, Directive, parse_address

from ..shared.extras import require_extra
from .extra import Extra

_USAGE = "[listen] SOCKET [full [WRITEBUFFER [QUEUE]]]"
_OPTIONS = {
    "identity": (1, 1, "TEXT"),
    "version": (1, 1, "TEXT"),
    "extra": (1, 1, '"TEXT"'),
    "skipverify": (0, 0, ""),
    "tls": (2, 3, "CERT KEY [CA]"),
}


@dataclass(frozen=True)
class Settings:
    listens: bool
    socket: str
    """As it was written."""
    address: tuple[str, int] | str
    """A host and port, or the path of a Unix socket."""
    tls: ssl.SSLContext | None
    full: bool
    max_bytes: int
    max_messages: int
    identity: bytes
    version: bytes
    extra: Extra

    @property
    def key(self) -> Hashable:
        """While it is equal, blocks and reloads share the connections."""
        if self.listens:
            return True, self.address
        return False, self.address, self.tls and self.tls.verify_mode


def read_settings(directive: Directive, block: Block) -> Settings:
    require_extra(directive, "dnstap", "google.protobuf")
    at = int(listens := directive.args[:1] == ["listen"])
    socket = directive.expect(at + 1, at + 4, _USAGE)[at]
    for option in directive.known_options(*_OPTIONS):
        option.expect(*_OPTIONS[option.name])
    if (detail := directive.text(at + 1, "full")) != "full" and len(directive.args) == at + 2:
        block.warn(directive, f"{detail!r} is not the word full, so DNS messages are left out")

    def option_of(name: str) -> Directive:
        return directive.option(name) or Directive(name)

    return Settings(
        listens=listens,
        socket=socket,
        address=directive.value(at, _parse_socket),
        tls=_read_tls(directive, block, listens, socket.startswith("tls://")),
        full=directive.text(at + 1, None) == "full",
        max_bytes=directive.integer(at + 2, 1, low=1, high=1024) << 20,
        max_messages=directive.integer(at + 3, 1, low=1, high=4096) * 10_000,
        identity=option_of("identity").text(0, gethostname()).encode(),
        version=option_of("version").text(0, f"corepy-{VERSION}").encode(),
        extra=Extra(option_of("extra"), block),
    )


def _parse_socket(text: str) -> tuple[str, int] | str:
    scheme, separator, rest = text.partition("://")
    if separator and scheme in ("tcp", "tls"):
        return parse_address(rest.removesuffix("/"))
    if separator and scheme != "unix":
        raise ValueError(f"unknown scheme {scheme!r}; write unix://, tcp:// or tls://")
    if not (path := rest if separator else text):
        raise ValueError("the socket's path is empty")
    return path


def _read_tls(
    directive: Directive, block: Block, listens: bool, is_tls: bool
) -> ssl.SSLContext | None:
    files, verifies = directive.option("tls"), directive.option("skipverify") is None
    if files and not (listens and is_tls):
        raise files.error("it is only for dnstap listen tls://", "remove it, or listen on tls://")
    if not is_tls:
        return None
    if not listens:
        context = ssl.create_default_context()
        context.check_hostname = verifies
        context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
        return context
    if not files:
        raise directive.error("a tls:// listener has no certificate", "add: tls CERT KEY")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    paths = [block.path(name) for name in files.args]
    if None not in [block.read_file(files, path) for path in paths]:
        try:
            context.load_cert_chain(paths[0], paths[1], password="")
            if paths[2:]:
                context.load_verify_locations(paths[2])
                context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_OPTIONAL
        except OSError:
            cause = "these are not a certificate, its key and the readers' authority"
            raise files.error(cause, "give PEM files, the key without a password") from None
    return context
