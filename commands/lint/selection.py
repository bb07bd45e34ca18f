"""Selectors that match the wrong thing, and those of workloads and ServiceMonitors."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import re
from collections.abc import Iterator

from msgspec import field

from corepy.kube.model import Labels, Object, Pod, Service, Workload, key
from corepy.kube.model.base import Part

from ..causes.cause import Cause, blame, label_text, listed
from ..causes.connections import ports
from ..causes.pods.selectors import COMMON_PORTS, lasting
from ..sources.charts import RELEASE
from ..sources.facts import Facts

_SELECTOR = ("spec", "selector")
_MOST_WORKLOADS = 20
"""A Service for more is meant to span them."""


def of_service(facts: Facts, service: Service) -> Cause | None:
    """Each of these may be on purpose, so it is a guess."""
    pods: dict[int, tuple[Workload, Pod]] = {}
    for pod in facts.inventory.selected_by(service):
        if owner := facts.owner_of(pod):
            pods.setdefault(id(owner), (owner, pod))
        if len(pods) > _MOST_WORKLOADS:
            return None
    if not (selected := list(pods.values())):
        return None
    for check in (_not_its_namesake, _not_the_listener, _without_the_port, _of_every_release):
        if found := check(facts, service, selected):
            return blame("selects-other-pods", service, _SELECTOR, *found, mild=True)
    return None


def _not_its_namesake(
    facts: Facts, service: Service, selected: list[tuple[Workload, Pod]]
) -> tuple[str, str] | None:
    """As when a Service was copied, and its selector was not changed."""
    meant = facts.workloads_called.get(service.key) or facts.alone_beside(service, Workload)
    if not (meant and meant.has_replicas) or any(x.key == meant.key for x, _ in selected):
        return None
    (other, pod), own = selected[0], facts.inventory.pods_with(meant.namespace, meant.labels)[:1]
    if not (own and facts.together(service, meant)) or meant.namespace != service.namespace:
        return None
    if any(not x.headless for x in facts.inventory.selecting(own[0])):
        return None
    targets = ports.targets_of(service, own[0])
    fits_better = targets & ports.declared(own) and not targets & ports.declared([pod])
    has_its_own = any(x.key == other.key for x in facts.inventory.selecting(pod))
    # web-v2 may have taken over from web.
    is_stranger = ports.declared(own) and not other.name.startswith(meant.name)
    if not (fits_better or (meant.key == service.key and (has_its_own or is_stranger))):
        return None
    message = f"it selects the pods of {other}, and not those of {meant}"
    return message, f"select by {label_text(meant.selector.match_labels)}"


def _not_the_listener(
    facts: Facts, service: Service, selected: list[tuple[Workload, Pod]]
) -> tuple[str, str] | None:
    """Its one target port is a rare one, which just one other workload declares."""
    other, pod = selected[0]
    targets = ports.targets_of(service, pod)
    number = targets.pop() if len(targets) == 1 and not service.headless else None
    listeners = facts.listening_on.get((service.namespace, number), [])
    if not number or number in COMMON_PORTS or len(listeners) != 1 or len(selected) > 1:
        return None
    if other.key == service.key:
        return None  # The pods are the right ones.
    is_silent = ports.declared([pod]) and not ports.is_mentioned(facts, pod, number)
    if not (is_silent and facts.together(service, meant := listeners[0])):
        return None
    message = f"it leads to the port {number} of {other}, but only {meant} declares that port"
    return message, f"select by {label_text(meant.selector.match_labels)}, or correct targetPort"


def _without_the_port(
    facts: Facts, service: Service, selected: list[tuple[Workload, Pod]]
) -> tuple[str, str] | None:
    """A pod is an endpoint for a numbered target port, whether it listens there or not."""
    if service.headless or len(selected) < 2:
        return None
    for port in service.spec.ports:
        numbers = [(ports.target_of(port, pod), owner, pod) for owner, pod in selected]
        serving = [owner for number, owner, pod in numbers if number in ports.declared([pod])]
        images = {x.image for owner in serving for x in owner.spec.template.spec.containers}
        for number, owner, pod in numbers if serving else ():
            if number is None or number in ports.declared([pod]):
                continue
            # The same program may listen without a word of it, unless it only runs to its end.
            is_job = owner.kind in ("Job", "CronJob")
            alike = pod.spec.containers and pod.spec.containers[0].image in images
            if is_job or not (alike or ports.is_mentioned(facts, pod, number)):
                message = f"it selects the pods of {owner} too, which do not declare the port "
                message += f"{number}, so some connections are refused"
                return message, _narrowed(serving[0].labels, owner)
    return None


def _narrowed(labels: Labels, stray: Workload) -> str:
    telling = [f"{key}: {x}" for key, x in lasting(labels).items() if stray.labels.get(key) != x]
    return f"add {telling[0]} to the selector" if telling else f"give {stray} other labels"


def _of_every_release(
    facts: Facts, service: Service, selected: list[tuple[Workload, Pod]]
) -> tuple[str, str] | None:
    """Its name provides for several releases in a namespace, and its selector does not."""
    if (
        not facts.release
        or RELEASE not in service.name
        or RELEASE in label_text(service.spec.selector)
    ):
        return None
    # A cluster has one operator of a kind, and a namespace one Service with a fixed name.
    if facts.of_kind("ClusterRole") or not all(RELEASE in x for x in facts.homes):
        return None
    label = next((key for key, x in selected[0][0].labels.items() if x == RELEASE), None)
    message = "its selector lacks the release's name, so it takes the pods of other releases too"
    fix = f"add {label or 'app.kubernetes.io/instance'}: {{{{ .Release.Name }}}} to the selector"
    return message, fix if label else f"{fix}, and to the pods' labels"


def without_selector(facts: Facts, service: Service) -> Cause | None:
    """It has the name of a workload, and nothing gives it endpoints."""
    meant = facts.workloads_called.get(service.key)
    if service.spec.selector or not meant or facts.inventory.slices.get(service.key):
        return None
    writers = map(facts.role_that_writes, ("endpoints", "endpointslices"))
    if any(writers) or facts.operated.get(service.namespace) or not facts.together(service, meant):
        return None
    message = f"it has no selector and no endpoints, so it does not lead to {meant}"
    fix = f"select by {label_text(meant.selector.match_labels)}"
    return blame("selector-matches-nothing", service, ("spec",), message, fix, mild=True)


def of_workloads(facts: Facts) -> Iterator[Cause]:
    for workload in (x for group in facts.inventory.workloads.values() for x in group):
        wanted, labels = workload.spec.selector.match_labels, workload.labels
        containers = workload.spec.template.spec.containers
        is_patch = not (labels and containers and all(x.image for x in containers))
        if not (is_patch or wanted.items() <= labels.items()):
            message = f"its selector is {label_text(wanted)}, but its template has the labels "
            message += f"{label_text(labels) or 'none'}, so the API server refuses it"
            fix = f"give the template the labels {label_text(wanted)}, or select by its own"
            # It may be right under the name that its release really has.
            differing = wanted.items() - labels.items()
            mild = all(key in labels and RELEASE in x + labels[key] for key, x in differing)
            yield blame("selector-matches-nothing", workload, _SELECTOR, message, fix, mild=mild)


class _Selector(Part):
    match_labels: Labels = {}
    match_expressions: list[object] = []


class _Endpoint(Part):
    port: str | int = ""


class _Monitor(Part):
    selector: _Selector = field(default_factory=_Selector)
    endpoints: list[_Endpoint] = []
    namespace_selector: dict[str, object] = {}


def of_monitors(facts: Facts) -> Iterator[Cause]:
    """A ServiceMonitor finds its Services by their labels, and a port by its name."""
    by_label: dict[tuple[str, str, str], list[Service]] = {}
    for service in facts.inventory.services.values():
        for label in service.metadata.labels.items():
            by_label.setdefault((service.namespace, *label), []).append(service)
    for item in facts.of_kind("ServiceMonitor"):
        spec = facts.read(item, ("spec",), _Monitor) or _Monitor()
        wanted, homes = spec.selector.match_labels, spec.namespace_selector
        at_home = not homes or homes == {"matchNames": [item.namespace]}
        if stray := _bare_labels(facts, item):
            yield stray
        if not (wanted and at_home) or spec.selector.match_expressions:
            continue
        near = min((by_label.get((item.namespace, *x), []) for x in wanted.items()), key=len)
        services = [x for x in near if wanted.items() <= x.metadata.labels.items()]
        cause = _monitor_fault(item, spec, services) if services else _unmet(facts, item, wanted)
        if cause:
            yield cause
        names = {x.port for x in spec.endpoints}
        scraped = ((x, port) for x in services for port in x.spec.ports if port.name in names)
        yield from filter(None, (ports.dead(facts, *x) for x in scraped))


def _bare_labels(facts: Facts, item: Object) -> Cause | None:
    """As a Service's selector is written."""
    written = facts.read(item, _SELECTOR, dict[str, object]) or {}
    if not (bare := written.keys() - {"matchLabels", "matchExpressions"}):
        return None
    message, fix = f"a selector has no field {listed(bare)}", "put the labels under matchLabels"
    if bare == {"namespaceSelector"}:
        fix = "move it up, beside selector"
    return blame("selector-matches-nothing", item, _SELECTOR, message, fix, mild=True)


def _unmet(facts: Facts, item: Object, wanted: Labels) -> Cause | None:
    """No Service has the labels, but one has the monitor's name, or has them as its selector."""
    names = (item.name, re.sub("-(?:service-?)?monitor$", "", item.name), *wanted.values())
    for service in filter(
        None, (facts.inventory.services.get(key(item.namespace, x)) for x in names)
    ):
        is_meant = service.name in names[:2] or len(wanted) == 1
        if is_meant or wanted.items() <= service.spec.selector.items():
            message = f"no Service has the labels {label_text(wanted)}"
            fix = f"give {service} these labels; those of its pods do not count"
            return blame("selector-matches-nothing", item, _SELECTOR, message, fix, mild=True)
    return None


def _monitor_fault(item: Object, spec: _Monitor, services: list[Service]) -> Cause | None:
    names = {port.name for x in services for port in x.spec.ports}
    # One port of several may be for a part that is switched off.
    if not spec.endpoints or any(x.port in names or not x.port for x in spec.endpoints):
        return None
    message = f"no Service that it selects has a port named {spec.endpoints[0].port}"
    fix = f"write one of {listed(names - {''})}" if any(names) else "name the Service's port so"
    return blame("no-such-port", item, ("spec", "endpoints", 0, "port"), message, fix, mild=True)
