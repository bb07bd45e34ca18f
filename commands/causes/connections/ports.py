"""Whether a port leads through a Service to a container."""

import json
import re

from corepy.kube.model import Pod, Service, ServicePort
from corepy.kube.model.pods import text_of

from ...sources.facts import Facts
from ..cause import Cause, blame, listed
from ..services import slice_port_fault, target_port_fault

_FEW_PORTS = 3


def port_of(service: Service, number: int, protocol: str | None) -> ServicePort | None:
    found = (x for x in service.spec.ports if x.port == number)
    return next((x for x in found if protocol in (None, x.protocol)), None)


def target_of(port: ServicePort, pod: Pod | None) -> int | None:
    target = port.target_port or port.port
    if isinstance(target, int):
        return target
    return pod.spec.port_number(target, port.protocol) if pod else None


def targets_of(service: Service, pod: Pod) -> set[int | None]:
    return {target_of(x, pod) for x in service.spec.ports}


def declared(pods: list[Pod]) -> set[int]:
    containers = (x for pod in pods for x in (*pod.spec.containers, *pod.spec.init_containers))
    return {port.container_port for container in containers for port in container.ports}


def behind(facts: Facts, service: Service, number: int) -> ServicePort | None:
    """The Service's port that leads to this port of its pods."""
    pod = next(iter(facts.inventory.selected_by(service)), None)
    return next((x for x in service.spec.ports if target_of(x, pod) == number), None)


def wrong_port(
    facts: Facts, service: Service, host: str, number: int, protocol: str | None
) -> Cause | None:
    """For a connection to the cluster IP."""
    ports = service.spec.ports
    if port_of(service, number, protocol) or not ports:
        return None
    message = f"{service.name} has no port {number}, only {listed(str(x.port) for x in ports)}"
    fix = f"write {host}:{ports[0].port}" if len(ports) == 1 else "write one of its ports"
    fix += f", or add the port {number} to the Service"
    if other := port_of(service, number, None):
        message = f"the port {number} of {service.name} is {other.protocol}, not {protocol}"
        fix = f"add a port {number} with protocol: {protocol} to the Service"
    elif meant := behind(facts, service, number):
        message = (
            f"{number} is the container's port; the Service {service.name} has it as {meant.port}"
        )
        fix = f"write {host}:{meant.port}"
    return blame("wrong-port", service, ("spec", "ports"), message, fix)


def unmapped_port(facts: Facts, service: Service, host: str, number: int) -> Cause | None:
    """For a name that gives the pods' own addresses, where no port is mapped."""
    pods, port = facts.inventory.selected_by(service), port_of(service, number, None)
    target = target_of(port, pods[0]) if port and pods else None
    if target in (None, number) or number in declared(pods):
        return None
    message = f"{host} gives the address of a pod, so the Service does not map its port {number} "
    message += f"to the container's {target}"
    fix, sure = f"write {host}:{target}", target in declared(pods)
    return blame("wrong-port", service, ("spec", "ports"), message, fix, mild=not sure)


def dead(facts: Facts, service: Service, port: ServicePort | None) -> Cause | None:
    """For a port that is in use: its target is a name that no container has."""
    return target_port_fault(facts, service, service.spec.ports.index(port)) if port else None


def target_fault(facts: Facts, service: Service, index: int) -> Cause | None:
    """Why the Service's port leads to no container."""
    pods = facts.inventory.selected_by(service)
    if not service.spec.selector:
        return slice_port_fault(facts, service, index)
    if cause := target_port_fault(facts, service, index):
        return cause
    if not pods or service.headless:
        return None
    # A container need not declare its ports, so these are never more than guesses.
    for check in (_other_protocol, _told_otherwise, _undeclared):
        if found := check(facts, service, service.spec.ports[index], pods):
            path = ("spec", "ports", index, "targetPort")
            return blame("wrong-target-port", service, path, *found, mild=True)
    return None


def _other_protocol(
    facts: Facts, service: Service, port: ServicePort, pods: list[Pod]
) -> tuple[str, str] | None:
    """A port that names no protocol is TCP."""
    number = target_of(port, pods[0])
    own = (x for x in pods[0].spec.ports if x.container_port == number)
    has_udp = any(
        x.protocol == "UDP" and target_of(x, pods[0]) == number for x in service.spec.ports
    )
    if has_udp or {x.protocol for x in own} != {"UDP"}:
        return None
    message = (
        f"the port {port.port} of {service.name} is TCP, but its pods declare {number} for UDP"
    )
    return message, "set protocol: UDP"


def _told_otherwise(
    facts: Facts, service: Service, port: ServicePort, pods: list[Pod]
) -> tuple[str, str] | None:
    """By convention, a program listens on the port in its variable PORT."""
    owner = facts.owner_of(pods[0])
    containers = (owner.spec.template if owner else pods[0]).spec.containers
    if len(containers) != 1 or len(service.spec.ports) != 1:
        return None
    variables = {x.name: text_of(x.value) for x in containers[0].env}
    told, number = variables.get("PORT", ""), target_of(port, pods[0])
    if not (told.isdecimal() and len(told) < 6) or not number:
        return None
    is_of_client = variables.get("HOST", "") not in ("", "0.0.0.0", "::")
    is_served = int(told) in _targets(facts, pods[0])
    if is_of_client or is_served or _times_mentioned(facts, pods[0], number) > len(declared(pods)):
        return None
    message = f"the port {port.port} of {service.name} leads to {number}, but its pods have "
    return f"{message}PORT={told}", f"set targetPort: {told}"


def _undeclared(
    facts: Facts, service: Service, port: ServicePort, pods: list[Pod]
) -> tuple[str, str] | None:
    if isinstance(port.target_port, str):
        return None
    number, known = port.target_port or port.port, declared(pods)
    if number in known or any(x.spec.containers and not x.spec.containers[0].ports for x in pods):
        return None
    spare = _spare(facts, service, pods)
    # A program with many ports has some that are on by default, and that nobody declares.
    if not spare or len(known) > _FEW_PORTS or is_mentioned(facts, pods[0], number):
        return None
    message = (
        f"the port {port.port} of {service.name} leads to {number}, but its pods declare only "
    )
    message += f"{listed(map(str, known))}, and nothing in them mentions {number}"
    fix = f"set targetPort: {' or '.join(map(str, sorted(spare)))}, "
    return message, f"{fix}unless the program listens on {number} too"


def _targets(facts: Facts, pod: Pod) -> set[int | None]:
    return {x for each in facts.inventory.selecting(pod) for x in targets_of(each, pod)}


def _spare(facts: Facts, service: Service, pods: list[Pod]) -> set[int]:
    """The declared ports that no Service leads to. A lone port may be meant by several."""
    known, own = declared(pods), targets_of(service, pods[0])
    return known - (_targets(facts, pods[0]) if len(known) > 1 else own)


def has_evidence(facts: Facts, service: Service, index: int) -> bool:
    """Whether more speaks against a target port than that no container declares it."""
    pods, port = facts.inventory.selected_by(service), service.spec.ports[index]
    if any(check(facts, service, port, pods) for check in (_other_protocol, _told_otherwise)):
        return True
    known, targets = declared(pods), targets_of(service, pods[0])
    spare = _spare(facts, service, pods)
    if len(targets - known) > len(spare):
        return False  # They cannot all be slips, so the pods leave ports undeclared.
    # One that is passed on as it is may be the program's default. Where the container declares
    # the Service's own port, that is as likely to be the slip.
    is_mapped = port.target_port not in (None, 0, port.port) and port.port not in known
    own = (x for x in pods[0].spec.ports if x.container_port in spare)
    if port.name and any(x.name == port.name for x in own) and port.port not in known:
        return True
    is_alone = len(service.spec.ports) == 1
    return is_mapped or (is_alone and any(_times_mentioned(facts, pods[0], x) > 1 for x in spare))


def is_mentioned(facts: Facts, pod: Pod, number: int) -> bool:
    return _times_mentioned(facts, pod, number) > 0


def _times_mentioned(facts: Facts, pod: Pod, number: int) -> int:
    """In the pod's spec, or in a ConfigMap that it names."""
    item, path = facts.written_in(pod, "spec")
    text = json.dumps(facts.read(item, path, dict) or {})
    names = {f"{name}.{pod.namespace}" for name in re.findall(r'["=]([\w.-]+)(?=")', text)}
    for config_map in filter(None, map(facts.config_maps.get, names)):
        text += json.dumps(facts.read(config_map, ("data",), dict) or {})
    return len(re.findall(rf"(?<![\d.]){number}(?!\d)", text))
