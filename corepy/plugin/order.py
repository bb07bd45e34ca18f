"""The order of the chain: CoreDNS 1.14.7's, with a place for plugins that it lacks."""

from collections.abc import Iterable

from .base import Plugin

COREDNS_ORDER = (  # noqa: SIM905
    "root metadata geoip cancel proxyproto quic grpc_server https https3 timeouts multisocket "
    "reload nsid bufsize bind debug trace ready health pprof shed prometheus errors log dnstap "
    "local dns64 any chaos loadbalance tsig rewrite autopath acl cache header dnssec tls minimal "
    "template transfer hosts route53 azure clouddns k8s_external kubernetes file auto secondary "
    "etcd loop forward grpc erratic whoami on sign view nomad"
).split()

RETIRED = {
    "proxy": "write forward in its place",
    "federation": "remove it",
    "metrics": "write prometheus in its place",
    "reverse": "write a template in its place",
    "startup": "remove it",
    "shutdown": "remove it",
}
"""Directives that CoreDNS once had."""

Rank = tuple[float, ...]


class OrderError(ValueError):
    def __init__(self, name: str, cause: str, unknown: str | None = None) -> None:
        super().__init__(cause)
        self.name, self.unknown = name, unknown


def in_running_order(
    used: Iterable[type[Plugin]], known: dict[str, type[Plugin]]
) -> list[type[Plugin]]:
    """Sort plugins. Those that ask for the same place keep their order in the Corefile."""
    plugins = list(used)
    written = {plugin.name: index for index, plugin in enumerate(plugins)}
    return sorted(plugins, key=lambda plugin: (*_rank(plugin.name, (), known, written), 0))


def _rank(
    name: str, waiting: tuple[str, ...], known: dict[str, type[Plugin]], written: dict[str, int]
) -> Rank:
    if name in COREDNS_ORDER:
        return (COREDNS_ORDER.index(name),)
    if name in waiting:
        circle = " -> ".join([*waiting, name])
        raise OrderError(waiting[0], f"before and after go in a circle: {circle}")
    if name not in known:
        raise OrderError(waiting[-1], f"it stands next to the unknown plugin {name!r}", name)
    plugin, tie = known[name], written.get(name, 0)
    if plugin.before and plugin.after:
        raise OrderError(name, "it sets both before and after; keep one")
    if plugin.before:
        return (*_rank(plugin.before, (*waiting, name), known, written), -1, tie)
    if plugin.after:
        return (*_rank(plugin.after, (*waiting, name), known, written), 1, tie)
    return (COREDNS_ORDER.index("hosts" if plugin.backend else "cache") - 0.5, tie)
