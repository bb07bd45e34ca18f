"""Selectors that match the wrong thing, and those of workloads and ServiceMonitors."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

from collections.abc import Iterator

from msgspec import field

from corepy.kube.model import Labels, Object, Pod, Service, Workload
from corepy.kube.model.base import Part

from ..causes.cause import Cause, blame, label_text, listed
from ..causes.connections import ports
from ..sources.charts import RELEASE
from ..sources.facts import Facts

_SELECTOR = ("spec", "selector")
_OF_A_VERSION = ("app.kubernetes.io/version", "chart", "helm.sh/chart")
"""A selector with one of these would lose its pods during each upgrade."""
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
    selected = list(pods.values())
    for check in (_not_its_namesake, _without_the_port, _of_every_release) if selected else ():
        if found := check(facts, service, selected):
            return blame("selects-other-pods", service, _SELECTOR, *found, mild=True)
    return None


def _not_its_namesake(
    facts: Facts, service: Service, selected: list[tuple[Workload, Pod]]
) -> tuple[str, str] | None:
    """As when a Service was copied, and its selector was not changed."""
    meant, (other, pod) = facts.workloads_called.get(service.key), selected[0]
    if not (meant and meant.has_replicas) or any(x.key == service.key for x, _ in selected):
        return None
    own = facts.inventory.pods_with(meant.namespace, meant.labels)[:1]
    has_its_own = any(x.key == other.key for x in facts.inventory.selecting(pod))
    if not (has_its_own and ports.declared(own) and facts.together(service, meant)):
        return None
    if any(not x.headless for x in facts.inventory.selecting(own[0])):
        return None
    message = f"it selects the pods of {other}, which has its own Service, and not those of {meant}"
    return message, f"select by {label_text(meant.selector.match_labels)}"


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
    lasting = {key: x for key, x in labels.items() if key not in _OF_A_VERSION}
    telling = [f"{key}: {x}" for key, x in lasting.items() if stray.labels.get(key) != x]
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


def of_workloads(facts: Facts) -> Iterator[Cause]:
    for workload in (x for group in facts.inventory.workloads.values() for x in group):
        wanted, labels = workload.spec.selector.match_labels, workload.labels
        containers = workload.spec.template.spec.containers
        is_patch = not (labels and containers and all(x.image for x in containers))
        if not (is_patch or wanted.items() <= labels.items()):
            message = f"its selector is {label_text(wanted)}, but its template has the labels "
            message += f"{label_text(labels) or 'none'}, so the API server refuses it"
            fix = f"give the template the labels {label_text(wanted)}, or select by its own"
            yield blame("selector-matches-nothing", workload, _SELECTOR, message, fix)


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
        if not (wanted and at_home) or spec.selector.match_expressions:
            continue
        near = min((by_label.get((item.namespace, *x), []) for x in wanted.items()), key=len)
        services = [x for x in near if wanted.items() <= x.metadata.labels.items()]
        if services and (cause := _monitor_fault(item, spec, services)):
            yield cause


def _monitor_fault(item: Object, spec: _Monitor, services: list[Service]) -> Cause | None:
    names = {port.name for x in services for port in x.spec.ports}
    # One port of several may be for a part that is switched off.
    if not spec.endpoints or any(x.port in names or not x.port for x in spec.endpoints):
        return None
    message = f"no Service that it selects has a port named {spec.endpoints[0].port}"
    fix = f"write one of {listed(names - {''})}" if any(names) else "name the Service's port so"
    return blame("no-such-port", item, ("spec", "endpoints", 0, "port"), message, fix, mild=True)
