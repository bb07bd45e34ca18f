"""Mistakes in the arguments of CoreDNS's own directives that CoreDNS starts with.

Its plugins each read their words in their own way, so what passes differs from option to option.
"""

import re
from collections.abc import Iterator

from .directive import Directive

PlacedWarning = tuple[Directive, str]
"""A place, and its warning."""

# For each directive, its options and how many arguments they take.
_REST_IS_IGNORED = {
    "auto": {"reload": 1},
    "cache": {"success": 3, "denial": 3},
    "file": {"reload": 1},
    "hosts": {"ttl": 1},
    "k8s_external": {"apex": 1, "ttl": 1},
    "kubernetes": {"ignore": 1, "startup_timeout": 1, "ttl": 1},
}
_REST_IS_AN_OPTION = {
    "dns64": {"prefix": 1, "translate_all": 0, "allow_ipv4": 0},
    "erratic": {"large": 0},
    "errors": {"stacktrace": 0},
    "etcd": {"path": 1, "min-lease-ttl": 1, "max-lease-ttl": 1},
    "file": {"reload_by_mtime": 0},
    "forward": {
        **dict.fromkeys(("doh_method", "expire", "max_age", "max_concurrent", "max_fails"), 1),
        **dict.fromkeys(("max_connect_attempts", "max_idle_conns", "policy", "read_timeout"), 1),
        **dict.fromkeys(("source_address", "tls_servername"), 1),
    },
    "grpc": {"policy": 1, "tls_servername": 1},
    "hosts": {"no_reverse": 0},
    "k8s_external": {"headless": 0},
    "template": {"rcode": 1},
}
_EXPAND_NOTHING = (  # noqa: SIM905
    "acl autopath cache chaos file forward grpc hosts k8s_external kubernetes nsid root secondary "
    "transfer"
).split()
_LISTEN = ("health", "pprof", "prometheus", "ready")
_CONNECT = ("dnstap", "etcd", "forward", "grpc")
_EMPTY_PORT = re.compile(r"(?<!:):/?$")
_PLACEHOLDER = re.compile(r"\{\{[^{}]+\}\}|\$\{\w+\}|\{(?:[/>.]?[A-Za-z_][\w/.-]*|[0-9])\}")


def find_placeholder(text: str) -> str | None:
    """The first part that is written like {name}, {1}, {/a/label}, {{ .Name }} or ${NAME}."""
    return match[0] if (match := _PLACEHOLDER.search(text)) else None


def argument_warnings(directive: Directive) -> Iterator[PlacedWarning]:
    """Change the directive to what CoreDNS reads, with a warning for each mistake."""
    options = directive._options  # reading `options` would count as knowing them
    ignoring = _REST_IS_IGNORED.get(directive.name, {})
    splitting = _REST_IS_AN_OPTION.get(directive.name, {})
    for at, option in enumerate(options):  # which meets the inserted ones too
        count = ignoring.get(option.name, splitting.get(option.name))
        if count is None or not (rest := option.args[count:]):
            continue
        del option.args[count:]
        if option.name in ignoring:
            yield option, f"the argument {rest[0]!r} is one too many, and is ignored; remove it"
        else:
            options.insert(at + 1, Directive(rest[0], rest[1:], (), option.file, option.line))
            yield option, f"{rest[0]!r} is read as the next option; give it a line of its own"
    if directive.name in (*_LISTEN, *_CONNECT):
        yield from _empty_ports(directive)
    if directive.name in _EXPAND_NOTHING:
        for place in (directive, *options):
            yield from _unexpanded(directive.name, place)


def _empty_ports(directive: Directive) -> Iterator[PlacedWarning]:
    """Most come from an unset variable, as in :{$PORT}."""
    listens = directive.name in _LISTEN or directive.args[:1] == ["listen"]
    effect = "any free port is taken" if listens else "nothing can be reached there"
    options = [x for x in directive._options if x.name in ("endpoint", "resolver")]
    zones = {"etcd": len(directive.args), "forward": 1, "grpc": 1}.get(directive.name, 0)
    for place in (directive, *options):
        for word in place.args[zones if place is directive else 0 :]:
            if _EMPTY_PORT.search(word):
                yield (
                    place,
                    f"the port of {word!r} is empty and is read as 0, so {effect}; name one",
                )


def _unexpanded(name: str, place: Directive) -> Iterator[PlacedWarning]:
    if place.args[-1:] == ["{}"]:
        yield place, "{} is read as an argument, not as an empty block; remove it"
    elif found := find_placeholder(" ".join([place.name, *place.args])):
        if found.startswith("$"):
            fix = f"write {{${found[2:]} for the environment variable"
        else:
            fix = "write the value itself, or {$NAME} for an environment variable"
        yield place, f"{name} expands no placeholder, so {found} stays as it is; {fix}"
