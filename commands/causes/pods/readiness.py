"""Why a Service has no ready endpoint, and why a pod is not one."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import re
from typing import Any

from corepy.kube.model import Container, Pod, Service
from corepy.kube.model.base import Part

from ...sources.facts import Facts
from ..cause import Cause, blame, listed
from .selectors import pods_to_come, selector_fault

_PUBLISH = ("spec", "publishNotReadyAddresses")
_WAITS = re.compile(r"\b(?:until|while|peer-finder)\b")
_VARIABLE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$([A-Za-z_]\w*)")
_MAX_EXPANSION = 300
_LOOKS_UP = r"\b(?:nslookup|dig|drill|getent|host|peer-finder)\b[^\n;|&]*?"


class _ProbedContainer(Part):
    readiness_probe: dict[str, Any] = {}


class _Probed(Part):
    containers: list[_ProbedContainer] = []


class _ContainerStatus(Part):
    name: str = ""
    ready: bool = False
    state: dict[str, Any] = {}


def no_endpoints(facts: Facts, service: Service) -> Cause:
    """For a Service with no ready endpoint."""
    pods, slices = facts.inventory.selected_by(service), facts.inventory.slices.get(service.key, [])
    waiting = [x.pod_name or listed(x.addresses) for part in slices for x in part.endpoints or ()]
    if waiting and not service.spec.publish_not_ready_addresses:
        return probe_fault(facts, service, pods) or _none_ready(service, waiting, pods)
    if not service.spec.selector:
        message = f"{service.name} has no selector, and no EndpointSlice gives it a ready endpoint"
        fix = f"add a selector, or a slice labelled kubernetes.io/service-name: {service.name}"
        return blame("no-ready-endpoints", service, ("spec", "selector"), message, fix)
    if not pods and (cause := pods_to_come(facts, service) or selector_fault(facts, service)):
        return cause
    if family := family_fault(service, pods):
        return family
    if any(pod.addresses and not pod.finished for pod in pods) and not waiting:
        message = f"{service.name} selects pods, but its EndpointSlices do not list them"
        fix = "check that kube-controller-manager runs; in a dump, take all objects at one time"
        return blame("no-ready-endpoints", service, (), message, fix)
    states = listed(f"{pod.name} {_state(pod)}" for pod in pods)
    message = f"no pod of {service.name} can be published: {states}"
    fix = "see `kubectl describe pod` for why"
    if not service.spec.publish_not_ready_addresses:
        fix += "; to publish a pod as soon as it has an address, set publishNotReadyAddresses: true"
    return blame("no-ready-endpoints", service, (), message, fix)


def _none_ready(service: Service, waiting: list[str], pods: list[Pod]) -> Cause:
    message = f"none of the endpoints of {service.name} is ready ({listed(waiting)})"
    if not service.headless:
        states = listed(f"{pod.name} {_state(pod)}" for pod in pods)
        message += f": {states}" if states else ""
        return blame(
            "no-ready-endpoints", service, (), message, "see `kubectl describe pod` for why"
        )
    message += ", and only ready ones are published"
    if any(_initializing(pod) for pod in pods):
        message += "; an init container that waits for this name waits for ever"
    fix = f"set publishNotReadyAddresses: true on Service {service.name}"
    fix += " if its pods must find each other before they are ready"
    return blame("no-ready-endpoints", service, _PUBLISH, message, fix)


def probe_fault(facts: Facts, service: Service, pods: list[Pod]) -> Cause | None:
    """A pod runs and is not ready, and its probe goes to a port that nothing else of it has."""
    for pod in pods:
        if pod.ready or pod.status.phase != "Running" or pod.metadata.deletion_timestamp:
            continue
        spec = facts.read(pod, ("spec",), _Probed) or _Probed()
        status = facts.read(pod, ("status", "containerStatuses"), list[_ContainerStatus]) or []
        failing = {x.name for x in status if x.state.get("running") and not x.ready}
        for at, (probed, container) in enumerate(
            zip(spec.containers, pod.spec.containers, strict=False)
        ):
            actions = (probed.readiness_probe.get(x) for x in ("httpGet", "tcpSocket", "grpc"))
            port = next((x.get("port") for x in actions if isinstance(x, dict)), None)
            known = {x.container_port for x in container.ports} | {x.name for x in container.ports}
            served = [x.target_port or x.port for x in service.spec.ports]
            settings = str([container.command, container.args, container.env])
            if (
                port
                and container.name in failing
                and port not in (*known, *served)
                and str(port) not in settings
            ):
                message = (
                    f"{pod.name} is not ready, so {service.name} has no endpoint; its readiness "
                )
                message += f"probe goes to the port {port}, which the container does not mention"
                fix = (
                    f"probe the port that it listens on, such as {served[0]}"
                    if served
                    else "correct the port"
                )
                where = facts.written_in(pod, "spec", "containers", at, "readinessProbe")
                return blame("wrong-probe-port", *where, message, fix)
    return None


def family_fault(service: Service, pods: list[Pod]) -> Cause | None:
    """The selected pods have addresses, but none of a family that the Service has."""
    held = {"IPv6" if ":" in address else "IPv4" for pod in pods for address in pod.addresses}
    if not held or held & {*service.spec.ip_families}:
        return None
    wanted = listed(service.spec.ip_families)
    message = f"{service.name} is {wanted}, but its pods have only {listed(held)} addresses"
    fix = f"set ipFamilies: [{listed(held)}]"
    return blame("wrong-address-family", service, ("spec", "ipFamilies"), message, fix)


def not_ready(service: Service, pod: Pod) -> Cause:
    fix = "see `kubectl describe pod` for why"
    if pod.addresses and not pod.finished:
        fix += f", or set publishNotReadyAddresses: true on Service {service.name}"
    message = f"{pod.name} {_state(pod)}, so {service.name} does not publish it"
    return blame("pod-not-ready", pod, ("status", "conditions"), message, fix)


def _state(pod: Pod) -> str:
    if pod.finished:
        return f"has finished ({pod.status.phase})"
    if pod.metadata.deletion_timestamp:
        return "is being deleted"
    if not pod.addresses:
        return "has no address yet"
    if _initializing(pod):
        return "still runs its init containers"
    said = next((x.message for x in pod.status.conditions if x.type == "Ready"), "")
    return f"is not ready ({said})" if said else "is not ready"


def _initializing(pod: Pod) -> bool:
    if pod.status.phase == "Pending" and pod.spec.init_containers:
        return True
    return any((x.type, x.status) == ("Initialized", "False") for x in pod.status.conditions)


def start_deadlock(facts: Facts, service: Service) -> Cause | None:
    """An init container waits for a name that is published only once the container has ended."""
    if not service.headless or service.spec.publish_not_ready_addresses:
        return None
    workload, *others = [facts.owner_of(x) for x in facts.inventory.selected_by(service)] or [None]
    if workload is None or any(other is not workload for other in others):
        return None  # Another workload's pod could be ready first.
    for container in workload.spec.template.spec.init_containers:
        if container.restart_policy != "Always" and _waits_for(container, service):
            message = (
                f"the init container {container.name} of {workload} waits for {service.name}, "
                "which has no records until a pod is ready; the first pod waits for ever"
            )
            fix = f"set publishNotReadyAddresses: true on Service {service.name}"
            return blame("no-ready-endpoints", service, _PUBLISH, message, fix)
    return None


def _waits_for(container: Container, service: Service) -> bool:
    """Only the Service's own name and its SRV names count: an earlier pod's name does come."""
    words = " ".join(map(str, [*(container.command or [container.image]), *container.args]))
    script = expanded(words, {x.name: str(x.value) for x in container.env if x.value})
    name = rf"(?<![\w./-])(?:_[\w-]+\._\w+\.)?{service.name}(?![\w-])"
    in_other_namespace = rf"\.(?!{service.namespace}\b|\$)\w"
    wanted = re.compile(f"{_LOOKS_UP}{name}(?!{in_other_namespace})")
    return bool(_WAITS.search(script) and wanted.search(script))


def expanded(text: str, values: dict[str, str]) -> str:
    """With the variables filled in that the kubelet, or a shell, would fill in."""

    def value(use: re.Match[str]) -> str:
        name = use[1] or use[2] or use[3]
        found = values.get(name, use[0])
        private = re.search("PASS|SECRET|TOKEN", name, re.IGNORECASE)
        reassigned = not use[1] and f"{name}=" in text
        usable = len(found) <= _MAX_EXPANSION and "\n" not in found
        return found if usable and not (private or reassigned) else use[0]

    return _VARIABLE.sub(value, text) if "$" in text else text
