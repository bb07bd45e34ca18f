"""What the encrypted transports have in common: their directives, and their use of `tls`."""

import ssl
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from corepy import Block, Directive, Listener, Plugin

from ..interfaces import Certificates, Configured

P = TypeVar("P", bound=Configured)
_client_checks: WeakKeyDictionary[Listener, tuple[object, ...]] = WeakKeyDictionary()


class ListenerLimits(Plugin):
    """A directive whose options are whole numbers for the listeners of one scheme."""

    scheme: ClassVar[str]
    defaults: ClassVar[dict[str, int]]
    lowest: ClassVar[int] = 0

    def __init__(self, directive: Directive) -> None:
        directive.expect(0)
        self.limits: dict[str, int] = {}
        for option in directive.known_options(*self.defaults):
            if option.name in self.limits:
                raise option.error("it is already set in this block", "keep one")
            option.expect(1, usage="NUMBER")
            self.limits[option.name] = option.integer(low=self.lowest, high=2**31 - 1)
        if self.scheme not in self.block.schemes:
            self.block.warn(
                directive, f"it has no effect, for the block has no {self.scheme}:// key"
            )

    @classmethod
    def of(cls, listener: Listener) -> dict[str, int]:
        plugin = listener.find(cls)
        return cls.defaults | (plugin.limits if plugin else {})


def scheme_directive(scheme: str, block: Block) -> Directive:
    """Stands for a block's key in errors and warnings."""
    return Directive(f"{scheme}://", file=block.source.file, line=block.source.line)


def shared_plugin(blocks: Sequence[Block], interface: Callable[..., P]) -> P | None:
    """The plugin that counts for blocks on one address, or None. Any that differs is warned of."""
    plugins = [plugin for block in blocks if (plugin := block.find(interface))]
    for plugin in plugins[1:]:
        first = plugins[0].directive
        if _words(plugin.directive) != _words(first):
            message = f"on the address that they share, only the one at {first.file}:{first.line}"
            plugin.block.warn(plugin.directive, f"{message} has an effect")
    return plugins[0] if plugins else None


def _words(directive: Directive) -> list[Any]:
    return [directive.name, *directive.args, *map(_words, directive.options)]


def check_encryption(
    scheme: str, blocks: Sequence[Block], protocols: tuple[str, ...], expected: bool = True
) -> None:
    """Load the certificate now, so that a fault in it stops the start or the reload."""
    if tls := shared_plugin(blocks, Certificates):
        for other in filter(None, (block.find(Certificates) for block in blocks)):
            if other.client_auth != "nocert" and _client_check(other) != _client_check(tls):
                first = f"{tls.directive.file}:{tls.directive.line}"
                cause = f"its client_auth would not hold, for the tls at {first} has this address"
                raise other.directive.error(cause, "make them the same, or use another port")
        tls.context(protocols)
    elif expected:
        message = "without the tls directive, it is served with no encryption"
        blocks[0].warn(scheme_directive(scheme, blocks[0]), message)


def _client_check(tls: Certificates | None) -> tuple[object, ...]:
    return (tls.client_auth, *tls.paths[2:]) if tls and tls.client_auth != "nocert" else ()


def end_unverified(listener: Listener) -> None:
    """In `configure`: clients that came in before a reload must pass its new `client_auth` too."""
    check, group = _client_check(listener.find(Certificates)), listener.connections
    if check and check != _client_checks.get(listener):
        for connection in [*group.waiting, *group.open]:
            connection.abort("shutdown")
    _client_checks[listener] = check


def tls_context(listener: Listener, protocols: tuple[str, ...]) -> ssl.SSLContext | None:
    """For a new connection. `protocols` are offered by ALPN."""
    tls = listener.find(Certificates)
    return tls.context(protocols) if tls else None
