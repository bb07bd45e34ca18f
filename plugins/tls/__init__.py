"""tls CERT KEY [CA]: the certificate of the encrypted transports. Also serves tls://."""

import os
import socket
import ssl
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TextIO, TypeVar

from corepy import Block, Directive, Listener, Plugin, TcpConnection, provides

from ..shared.interfaces import Certificates
from ..shared.transports.listeners import check_encryption, end_unverified, tls_context
from .reloading import Reloading

T = TypeVar("T")
_PROTOCOLS = ("dot",)
_CLIENT_AUTH = {
    "nocert": ssl.CERT_NONE,
    "verify_if_given": ssl.CERT_OPTIONAL,
    "require_and_verify": ssl.CERT_REQUIRED,
}
# Python's ssl module cannot ask for a certificate and then leave it unverified.
_UNVERIFIED = {"request": "nocert or verify_if_given", "require": "require_and_verify"}
_ACME_OPTIONS = ("acme", "email", "ca", "storage", "ca_root", "resolver")


@provides(Certificates)
class Tls(Plugin):
    name = "tls"

    def __init__(self, directive: Directive) -> None:
        for option in directive.options:
            if option.name in _ACME_OPTIONS:
                fix = "write tls CERT KEY; files that another program renews are loaded again"
                raise option.error("corepy does not support getting certificates by ACME", fix)
        directive.known_options("client_auth", "keylog")
        self.paths = [self.block.path(name) for name in directive.expect(2, 3, "CERT KEY [CA]")]
        self.client_auth = _read_client_auth(directive.option("client_auth"))
        keylog = directive.option("keylog")
        self._keylog_path = keylog and self.block.path(keylog.expect(1, usage="FILE")[0])
        self.keylog: TextIO | None = None
        self._made: dict[Hashable, Reloading[Any]] = {}
        texts = [self.block.read_file(directive, path, watch=False) for path in self.paths]
        self._has_files = None not in texts
        if set(self.block.schemes) == {"dns"}:
            self.block.warn(directive, "it has no effect, for the block has no key such as tls://.")

    async def start(self) -> None:
        if path := self._keylog_path:
            try:
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            except OSError as error:
                raise self.directive.error(f"cannot write {path}: {error.strerror}") from None
            self.keylog = os.fdopen(descriptor, "a")
            self.log.warning("writing the secrets of TLS connections to %s", path)

    async def stop(self) -> None:
        if self.keylog:
            self.keylog.close()

    def follow(self, key: Hashable, make: Callable[[], T]) -> T | None:
        """What `make` makes of the files as they are now. None if a check lacks the files."""
        if key not in self._made:
            if not self._has_files:
                return None
            try:
                self._made[key] = Reloading(self.paths, make, self.log)
            except ValueError as error:
                fix = "give PEM files, the key without a password"
                raise self.directive.error(str(error), fix) from None
        made: T = self._made[key].current()
        return made

    def context(self, protocols: tuple[str, ...]) -> ssl.SSLContext | None:
        """For a new connection. `protocols` are offered by ALPN."""
        context = self.follow(protocols, partial(self._make_context, protocols))
        if context and self.keylog and not context.keylog_filename:
            context.keylog_filename = str(self._keylog_path)
        return context

    def _make_context(self, protocols: tuple[str, ...]) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.verify_mode = _CLIENT_AUTH[self.client_auth]
        context.set_alpn_protocols(protocols)
        certificate, key, *authorities = self.paths
        problem = f"{certificate} and {key} are not a certificate and its key"
        try:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(certificate, key, password="")
            if authorities:
                problem = f"{authorities[0]} holds no certificate"
                context.load_verify_locations(authorities[0])
            elif context.verify_mode:
                context.load_default_certs(ssl.Purpose.CLIENT_AUTH)
        except ssl.SSLError:
            raise ValueError(problem) from None
        except OSError as error:
            files = " or ".join(map(str, self.paths))
            raise ValueError(f"cannot read {files}: {error.strerror}") from None
        return context


def _read_client_auth(option: Directive | None) -> str:
    if option is None:
        return "nocert"
    (word,) = option.expect(1, usage="|".join(_CLIENT_AUTH))
    if word in _UNVERIFIED:
        cause = f"corepy does not support {word}, which takes a certificate without verifying it"
        raise option.error(cause, f"write {_UNVERIFIED[word]}")
    return option.choice(0, _CLIENT_AUTH)


class TlsListener(Listener):
    scheme = "tls"
    default_port = 853
    socket_kinds = (socket.SOCK_STREAM,)

    @classmethod
    def check(cls, blocks: Sequence[Block]) -> None:
        check_encryption(cls.scheme, blocks, _PROTOCOLS)

    def configure(self) -> None:
        end_unverified(self)

    def connect(self) -> TcpConnection:
        return TcpConnection(self.connections, tls_context(self, _PROTOCOLS))
