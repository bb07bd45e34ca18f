"""The options of the `kubernetes` directive, and reading them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args

from corepy import Block, Directive, Zones
from corepy.kube import Selector, Source

from . import addresses

MAX_TTL = 3600
PodMode = Literal["disabled", "insecure", "verified"]
_KNOWN = (  # noqa: SIM905
    "apiserver_burst apiserver_max_inflight apiserver_qps endpoint endpoint_pod_names explain "
    "fallthrough ignore kubeconfig labels manifests manifests_namespace namespace_labels "
    "multicluster namespaces noendpoints pods startup_timeout tls ttl zonal"
).split()
_RETIRED = "CoreDNS has retired this option"
_REFUSED = {
    "upstream": (_RETIRED, "remove it: the server itself resolves an ExternalName's target"),
    "resyncperiod": (_RETIRED, "remove it: the watch keeps the records up to date"),
    "transfer": (_RETIRED, "write the transfer plugin beside kubernetes: transfer { to ADDRESS }"),
    "cidrs": (_RETIRED, "write the CIDRs as zones: kubernetes cluster.local 10.96.0.0/12"),
    "autopath": (_RETIRED, "write the autopath plugin beside kubernetes: autopath @kubernetes"),
    "federation": (_RETIRED, "remove it"),
}


@dataclass(frozen=True)
class Options:
    zones: tuple[str, ...] = ("cluster.local.",)
    source: Source = field(default_factory=Source)
    ttl: int = 5
    pods: PodMode = "disabled"
    endpoint_pod_names: bool = False
    endpoints: bool = True
    """False with `noendpoints`."""
    ignore_empty_service: bool = False
    zonal: bool = False
    multicluster: tuple[str, ...] = ()
    """The zones that hold ServiceImports in place of Services."""
    explain: bool = False
    namespaces: frozenset[str] = frozenset()
    namespace_labels: Selector = field(default_factory=Selector)
    labels: Selector = field(default_factory=Selector)
    fallthrough: tuple[str, ...] = ()
    """The zones whose missing names go on to the next plugin: "." for all."""
    startup_timeout: float = 5.0

    def for_source(self) -> "Options":
        """Only what decides which objects are in the store. Equal results can share a store."""
        return Options(
            source=self.source,
            endpoints=self.endpoints,
            namespace_labels=self.namespace_labels,
            labels=self.labels,
        )

    @property
    def primary_zone(self) -> str:
        return addresses.primary_zone(self.zones)


def read_options(directive: Directive, block: Block) -> Options:
    for given in directive.options:
        if given.name in _REFUSED:
            raise given.error(*_REFUSED[given.name])
    directive.known_options(*_KNOWN)
    zones = directive.zones(default=block.zones)
    if all(map(addresses.is_reverse, zones)):
        raise directive.error("it has only reverse zones", "name a zone such as cluster.local")
    ttl, pods, ignore, timeout = (
        _one_argument(directive, name) for name in ("ttl", "pods", "ignore", "startup_timeout")
    )
    options = Options(
        zones=zones,
        source=_source(directive, block),
        ttl=ttl.integer(high=MAX_TTL) if ttl else Options.ttl,
        pods=cast(PodMode, pods.choice(0, get_args(PodMode))) if pods else Options.pods,
        endpoint_pod_names=_flag(directive, "endpoint_pod_names"),
        endpoints=not _flag(directive, "noendpoints"),
        ignore_empty_service=bool(ignore and ignore.choice(0, ["empty_service"])),
        zonal=_flag(directive, "zonal"),
        multicluster=_multicluster(directive.option("multicluster"), zones, block),
        explain=_flag(directive, "explain"),
        namespaces=frozenset(_all_arguments(directive, "namespaces", "NAMESPACE...")),
        namespace_labels=_selector(directive.option("namespace_labels")),
        labels=_selector(directive.option("labels")),
        fallthrough=directive.fallthrough(),
        startup_timeout=timeout.duration() if timeout else Options.startup_timeout,
    )
    if options.namespaces and (clash := directive.option("namespace_labels")):
        raise clash.error("it cannot be used together with namespaces", "keep one of them")
    if not options.endpoints and (clash := directive.option("zonal")):
        raise clash.error("it needs endpoints", "remove noendpoints")
    return options


def _source(directive: Directive, block: Block) -> Source:
    manifests = _all_arguments(directive, "manifests", "PATH...")
    kubeconfig, endpoint, tls = map(directive.option, ("kubeconfig", "endpoint", "tls"))
    if manifests and (clash := kubeconfig or endpoint or tls):
        raise clash.error("it cannot be used together with manifests", "keep one of them")
    if kubeconfig:
        kubeconfig.expect(1, 2, "FILE [CONTEXT]")
    if endpoint:
        if len(endpoint.expect(1, None, "URL")) > 1:
            block.warn(endpoint, f"only the first URL is used, {endpoint.args[0]}")
        if kubeconfig:
            block.warn(endpoint, "it has no effect beside kubeconfig")
            endpoint = None
    files = None
    if tls:
        certificate, key, authority = map(Path, tls.expect(3, usage="CERT KEY CACERT"))
        if endpoint:
            files = certificate, key, authority
        else:
            block.warn(tls, "it has no effect without endpoint")
    qps, burst, inflight = (
        _one_argument(directive, f"apiserver_{name}") for name in ("qps", "burst", "max_inflight")
    )
    namespace = _one_argument(directive, "manifests_namespace")
    if namespace and not manifests:
        raise namespace.error("it needs manifests", "add manifests PATH, or remove it")
    folder = block.configuration.path.parent
    return Source(
        manifests=tuple(folder / path for path in manifests),
        namespace=namespace.value(0, _namespace) if namespace else Source.namespace,
        kubeconfig=Path(kubeconfig.args[0]) if kubeconfig else None,
        context=(kubeconfig.text(1, "") or None) if kubeconfig else None,
        endpoint=endpoint.args[0] if endpoint else None,
        tls=files,
        qps=qps.value(0, _rate) if qps else 0,
        burst=burst.integer() if burst else 0,
        max_inflight=inflight.integer() if inflight else 0,
    )


def _multicluster(option: Directive | None, zones: Zones, block: Block) -> tuple[str, ...]:
    if option is None:
        return ()
    if not option.args:
        block.warn(option, "it has no effect without a zone, such as clusterset.local")
        return ()
    for zone in (chosen := option.zones()):
        if zone not in zones:
            raise option.error(f"{zone} is not one of the plugin's zones", "add it to them")
    return tuple(chosen)


def _flag(directive: Directive, name: str) -> bool:
    if option := directive.option(name):
        option.expect(0)
    return option is not None


def _one_argument(directive: Directive, name: str) -> Directive | None:
    if (option := directive.option(name)) and option.args:
        option.expect(1)
    return option


def _all_arguments(directive: Directive, name: str, usage: str) -> list[str]:
    """Those of every use of the option."""
    uses = [option for option in directive.options if option.name == name]
    return [argument for option in uses for argument in option.expect(1, None, usage)]


def _selector(option: Directive | None) -> Selector:
    if option is None:
        return Selector()
    try:
        return Selector.parse(" ".join(option.expect(1, None, "SELECTOR")))
    except ValueError as error:
        raise option.error(str(error)) from None


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not a namespace's name")
    return text


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ValueError(f"{text!r} is not a number of requests a second")
