"""What one `forward` directive says, and reading it."""

import ssl
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path

from corepy import RCODE_NAMES, RCODES, Block, Directive, Zones, format_address, normalize_name

from ..shared.extras import require_extra
from ..shared.upstreams import POLICIES, is_address, parse_server_name, read_tls, split_host
from .targets import Endpoint, Target, parse_resolv_conf, parse_target

DEFAULT_CONCURRENT = 2048
"""Queries that wait in one directive, unless it has `max_concurrent`."""
MAX_CONCURRENT = 6144
"""Queries that wait in the whole process. The server keeps room for those it answers itself."""
MAX_TARGETS = 15
MIN_CHECK_INTERVAL = 0.01
# For each option: the least and the most arguments, and how to write them.
_SYNTAX: dict[str, tuple[int, int | None, str]] = {
    "doh_method": (1, 1, "GET|POST"),
    "except": (1, None, "NAME..."),
    "expire": (1, 1, "DURATION"),
    "failfast_all_unhealthy_upstreams": (0, 0, ""),
    "failover": (1, None, "RCODE..."),
    "force_tcp": (0, 0, ""),
    "health_check": (1, 4, "DURATION [no_rec] [domain NAME]"),
    "max_age": (1, 1, "DURATION"),
    "max_concurrent": (1, 1, "NUMBER"),
    "max_connect_attempts": (1, 1, "NUMBER"),
    "max_fails": (1, 1, "NUMBER"),
    "max_idle_conns": (1, 1, "NUMBER"),
    "next": (1, None, "RCODE..."),
    "next_on_nodata": (0, 0, ""),
    "policy": (1, 1, "|".join(POLICIES)),
    "prefer_udp": (0, 0, ""),
    "read_timeout": (1, 1, "DURATION"),
    "resolver": (1, None, "IP[:PORT]..."),
    "source_address": (1, 1, "IP"),
    "tls": (0, 3, "[CERT KEY] [CA]"),
    "tls_servername": (1, 1, "NAME"),
}


@dataclass(frozen=True)
class Link:
    """How upstreams are reached and checked. While it is equal, they outlive a reload."""

    force_tcp: bool
    expire: float
    max_age: float
    max_idle_conns: int
    source_address: str
    """Empty to let the kernel choose."""
    max_fails: int
    check_interval: float
    check_domain: str
    check_recurses: bool
    doh_method: str
    tls: ssl.SSLContext | None = field(compare=False)
    https: ssl.SSLContext | None = field(compare=False)
    """Like `tls`, but it offers HTTP, which a server of DNS over TLS may refuse."""
    tls_digest: bytes
    """Of the files that `tls` was made from."""


@dataclass(frozen=True)
class Settings:
    zones: Zones
    excepted: Zones
    targets: tuple[Target, ...]
    resolvers: tuple[str, ...]
    link: Link
    prefer_udp: bool
    policy: str
    read_timeout: float
    max_connect_attempts: float | None
    """With None, two for each upstream."""
    max_concurrent: int
    failfast: bool
    failover: frozenset[str]
    next_rcodes: frozenset[str]
    next_on_nodata: bool

    def takes(self, name: str) -> bool:
        return name in self.zones or (self.zones.covers(name) and not self.excepted.covers(name))


class _Options:
    def __init__(self, directive: Directive) -> None:
        self._directive = directive
        for option in directive.known_options(*_SYNTAX):
            option.expect(*_SYNTAX[option.name])

    def __contains__(self, name: str) -> bool:
        return self._directive.option(name) is not None

    def __getitem__(self, name: str) -> Directive:
        """The last use of an option. An absent one has no arguments, so defaults apply."""
        return self._directive.option(name) or Directive(name)

    def all(self, name: str) -> list[Directive]:
        return [option for option in self._directive.options if option.name == name]

    def rcodes(self, name: str) -> frozenset[str]:
        return frozenset(
            RCODE_NAMES[option.value(index, RCODES.__getitem__)]
            for option in self.all(name)
            for index in range(len(option.args))
        )


def read_settings(directive: Directive, block: Block) -> Settings:
    directive.expect(2, None, "FROM TO..., as in forward . /etc/resolv.conf")
    options = _Options(directive)
    targets = _read_targets(directive, options, block)
    if "NOERROR" in options.rcodes("failover"):
        raise options["failover"].error("NOERROR is no failure", "remove it")
    if not (read_timeout := options["read_timeout"].duration(default=2)):
        raise options["read_timeout"].error("it must be more than 0")
    concurrent = options["max_concurrent"].integer(default=0) or DEFAULT_CONCURRENT
    if concurrent > MAX_CONCURRENT:
        note = f"a server forwards at most {MAX_CONCURRENT} queries at a time"
        block.warn(options["max_concurrent"], note)
    attempts, resolver = options["max_connect_attempts"], options["resolver"]
    return Settings(
        zones=directive.value(0, Zones),
        excepted=Zones(zone for option in options.all("except") for zone in option.zones()),
        targets=targets,
        resolvers=tuple(resolver.value(at, _parse_resolver) for at in range(len(resolver.args))),
        link=_read_link(options, targets, block),
        prefer_udp="prefer_udp" in options,
        policy=options["policy"].choice(0, POLICIES, "random"),
        read_timeout=read_timeout,
        max_connect_attempts=(attempts.integer() or inf) if attempts.args else None,
        max_concurrent=concurrent,
        failfast="failfast_all_unhealthy_upstreams" in options,
        failover=options.rcodes("failover"),
        next_rcodes=options.rcodes("next"),
        next_on_nodata="next_on_nodata" in options,
    )


def _read_targets(directive: Directive, options: _Options, block: Block) -> tuple[Target, ...]:
    if (count := len(directive.args) - 1) > MAX_TARGETS:
        raise directive.error(f"there are {count} upstreams", f"name at most {MAX_TARGETS}")
    server_name = options["tls_servername"].value(0, parse_server_name, "")
    parse = partial(parse_target, tls_servername=server_name)
    targets = tuple(directive.value(index + 1, parse) for index in range(count))
    if any(isinstance(target, Endpoint) and target.https for target in targets):
        require_extra(directive, "https", "h2", "h11")
    texts = [block.read_file(directive, x, watch=False) for x in targets if isinstance(x, Path)]
    if sum(text is not None and not parse_resolv_conf(text) for text in texts) == count:
        cause = f"no nameservers found in {', '.join(directive.args[1:])}"
        if not block.checking:
            raise directive.error(cause, "add a nameserver line, or name an address")
        block.warn(directive, f"{cause}; there must be one where the server runs")
    return targets


def _read_link(options: _Options, targets: tuple[Target, ...], block: Block) -> Link:
    expire = options["expire"].duration(default=10)
    max_age = options["max_age"].duration(default=0) or inf
    if max_age < expire:
        raise options["max_age"].error("it is less than expire", "raise it, or lower expire")
    tls, https, tls_digest = None, None, b""
    if "tls" in options or any(isinstance(t, Endpoint) and t.server_name for t in targets):
        tls, tls_digest = read_tls(options["tls"], block)
    if any(isinstance(target, Endpoint) and target.https for target in targets):
        https = read_tls(options["tls"], block)[0]
        https.set_alpn_protocols(["h2", "http/1.1"])
    check = options["health_check"]
    domain, recurses = _read_health_check(check)
    return Link(
        force_tcp="force_tcp" in options,
        expire=expire,
        max_age=max_age,
        max_idle_conns=options["max_idle_conns"].integer(default=0),
        source_address=options["source_address"].value(0, _parse_ip, ""),
        max_fails=options["max_fails"].integer(default=2),
        check_interval=max(check.duration(default=0.5), MIN_CHECK_INTERVAL),
        check_domain=domain,
        check_recurses=recurses,
        doh_method=options["doh_method"].choice(0, ("GET", "POST"), "POST"),
        tls=tls,
        https=https,
        tls_digest=tls_digest,
    )


def _read_health_check(option: Directive) -> tuple[str, bool]:
    domain, recurses = ".", True
    indexes = iter(range(1, len(option.args)))
    for index in indexes:
        if option.choice(index, ("no_rec", "domain")) == "no_rec":
            recurses = False
        else:
            domain = option.value(next(indexes, index + 1), normalize_name)
    return domain, recurses


def _parse_ip(text: str) -> str:
    if not is_address(text):
        raise ValueError(f"{text!r} is not an IP address")
    return text


def _parse_resolver(text: str) -> str:
    host, port = split_host(text, 53)
    return format_address(_parse_ip(host), port)
