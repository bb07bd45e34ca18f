"""Why a Service selects no pod."""

from corepy.kube.manifests.pods import POD_NAME_LABEL
from corepy.kube.model import Labels, Object, Other, Service, Workload

from ...sources.facts import Facts
from ...sources.similar import Labelled, differs_by_typos
from ..cause import Cause, blame, label_text

_SELECTOR = ("spec", "selector")
# Controllers add these to the labels of a template.
ADDED_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "batch.kubernetes.io/job-name",
        "controller-revision-hash",
        "job-name",
        "pod-template-hash",
        "rollouts-pod-template-hash",
        POD_NAME_LABEL,
    }
)
COMMON_PORTS = (80, 443, 3000, 8000, 8080, 8443)
_ELECTED = ("active", "follower", "leader", "master", "primary", "replica", "slave", "standby")
USUAL_DNS_LABELS = {"k8s-app": "kube-dns"}
_FEW_PARTS = 3
_OF_THE_TOOL = ("chart", "heritage", "managed-by", "version")


def lasting(labels: Labels) -> Labels:
    """Those fit for a selector: they tell pods apart, and outlast an upgrade."""
    return {key: x for key, x in labels.items() if key.rpartition("/")[2] not in _OF_THE_TOOL}


def selects_nothing(facts: Facts, service: Service) -> bool:
    """It has a selector, but neither a pod nor an endpoint."""
    if service.is_alias or not service.spec.selector or facts.inventory.selected_by(service):
        return False
    return not any(part.endpoints for part in facts.inventory.slices.get(service.key, ()))


def selector_fault(facts: Facts, service: Service) -> Cause | None:
    """For a Service that selects no pod: the fault, unless its pods may yet come."""
    if pods_to_come(facts, service):
        return None
    selector = service.spec.selector
    message = f"no pod in namespace {service.namespace} has the labels {label_text(selector)}"
    fix = "make the selector match the labels of the pods"
    sure = facts.live
    if meant := _meant(facts, service):
        differing = [key for key in selector if meant.labels.get(key) != selector[key]]
        message += f"; the nearest is {meant.item}, with {label_text(meant.labels) or 'none'}"
        fix = "in the selector, " + " and ".join(
            f"set {key}: {meant.labels[key]}" if key in meant.labels else f"remove {key}"
            for key in differing
        )
        if not meant.labels.keys() & selector.keys():
            labels = lasting(meant.labels)
            fix = f"select by {label_text(labels)}" if labels else "label the pods"
        same = meant.item.name == service.name or differs_by_typos(selector, meant.labels)
        sure |= facts.together(service, meant.item) and same
    elif stray := _match_elsewhere(facts, service):
        message += f"; {stray} has them, but a Service selects only in its own namespace"
        fix = f"move the Service to namespace {stray.namespace}, or the pods to this one"
        sure |= facts.has_namespace(service) and facts.has_namespace(stray)
    return blame("selector-matches-nothing", service, _SELECTOR, message, fix, mild=not sure)


def _meant(facts: Facts, service: Service) -> Labelled | None:
    """The pods that the selector was written for."""
    return _by_labels(facts, service) or _by_port(facts, service)


def _by_port(facts: Facts, service: Service) -> Labelled | None:
    """The one workload that declares its rare target port, and that has no Service."""
    targets = {x.target_port or x.port for x in service.spec.ports} - {*COMMON_PORTS}
    numbers = (x for x in targets if isinstance(x, int))
    found = [
        x for number in numbers for x in facts.listening_on.get((service.namespace, number), [])[:2]
    ]
    if len({x.key for x in found}) != 1 or not facts.together(service, found[0]):
        return None
    pods = facts.inventory.pods_with(service.namespace, found[0].labels)[:1]
    is_free = pods and not any(facts.inventory.selecting(pods[0]))
    return Labelled(found[0], found[0].labels) if is_free else None


def _by_labels(facts: Facts, service: Service) -> Labelled | None:
    """A label's key alone is no sign that the selector was written for a pod."""
    selector, inventory = service.spec.selector, facts.inventory
    if (closest := facts.labelled(service.namespace).closest(service)) is None:
        return None
    item, labels = closest
    own_pod = selector.get(POD_NAME_LABEL, "").rpartition("-")[0] == item.name
    if item.name == service.name or differs_by_typos(selector, labels) or own_pod:
        return closest
    # Pods that another Service selects are accounted for, so this one may be for an optional part.
    pods = inventory.pods_with(service.namespace, labels)
    if any(not x.headless for pod in pods[:1] for x in inventory.selecting(pod)):
        return None
    shared = {*selector.values()} & {*labels.values(), item.name}
    common = {key: x for key, x in selector.items() if labels.get(key) == x}
    # The labels that all parts of an application have point to none of them.
    if common and len(facts.labelled(service.namespace).having(common)) > _FEW_PARTS:
        shared = shared if isinstance(item, Workload) and _serves(item, service) else set()
    if shared or service.name.startswith(f"{item.name}-"):
        return closest
    alone = facts.alone_beside(service, Workload)
    is_pair = alone and facts.alone_beside(service, Service) and alone.namespace == item.namespace
    return Labelled(alone, alone.labels) if alone and is_pair and _serves(alone, service) else None


def _serves(workload: Workload, service: Service) -> bool:
    """Whether it declares a port that the Service leads to."""
    targets = {x.target_port or x.port for x in service.spec.ports}
    return any(targets & {x.container_port, x.name} for x in workload.spec.template.spec.ports)


def pods_to_come(facts: Facts, service: Service) -> Cause | None:
    """For a Service that selects no pod: why it is right all the same, if it is."""
    selector = service.spec.selector
    if not facts.knows("Pod", service.namespace):
        message = f"{service.name} has no endpoints, and its pods could not be read"
        return blame("no-ready-endpoints", service, _SELECTOR, message, "check the selector")
    wanted = {key: value for key, value in selector.items() if key not in ADDED_LABELS}
    for item, _ in facts.labelled(service.namespace).having(wanted):
        if isinstance(item, Workload) and not item.has_replicas:
            return _left_to(facts, service, item)
        if isinstance(item, Workload) and (wanted == selector or not item.spec.replicas):
            replicas = item.spec.replicas
            message = f"{item}, which {service.name} selects, has no pods (replicas: {replicas})"
            fix = "see its events for why it has none" if replicas else "scale it up"
            return blame("no-ready-endpoints", item, ("spec", "replicas"), message, fix)
        if isinstance(item, Other) or (wanted != selector and _by_revision(selector)):
            return _left_to(facts, service, item)
    maker = None if facts.live else _likely_maker(facts, service)
    if not (maker or facts.live or _meant(facts, service) or _match_elsewhere(facts, service)):
        message = f"the pods that {service} selects are not in the manifests"
        return blame("not-checked", service, _SELECTOR, message, "add their manifests")
    return _left_to(facts, service, maker) if maker else None


def _by_revision(selector: Labels) -> bool:
    return any(key.endswith("-hash") for key in selector)


def _left_to(facts: Facts, service: Service, maker: Object) -> Cause:
    if facts.live:
        message = f"{maker} has no pod that {service.name} selects"
        return blame("no-ready-endpoints", maker, (), message, "see its events for why")
    message = f"the pods of {service.name} depend on {maker}, and cannot be derived from manifests"
    fix = "ask the live cluster, or add the output of `kubectl get pods -o yaml`"
    return blame("not-checked", service, _SELECTOR, message, fix)


def role_that_may_label(facts: Facts, selector: Labels, labels: Labels) -> Other | None:
    """If the labels agree with the selector as far as they go: a role that may add the rest."""
    shared = selector.keys() & labels.keys()
    shared -= {key for key in shared if selector[key] in _ELECTED}
    agree = shared and all(selector[key] == labels[key] for key in shared)
    return facts.role_that_writes("pods") if agree else None


def _likely_maker(facts: Facts, service: Service) -> Object | None:
    """What may make or label the pods at run time: an operator, or pods that elect a leader."""
    closest, selector = facts.labelled(service.namespace).closest(service), service.spec.selector
    if closest and (role := role_that_may_label(facts, selector, closest.labels)):
        return role
    if closest and differs_by_typos(selector, closest.labels):
        return None
    # Charts that monitor its parts, or that put a cache in front of its DNS.
    if service.namespace == "kube-system" and (not closest or selector == USUAL_DNS_LABELS):
        return facts.inventory.namespaces[service.namespace]
    return next(iter(facts.operated.get(service.namespace, ())), None)


def _match_elsewhere(facts: Facts, service: Service) -> Object | None:
    inventory, selector = facts.inventory, service.spec.selector
    for namespace in min((facts.namespaces_with.get(x, {}) for x in selector.items()), key=len):
        for pod in inventory.pods_with(namespace, service.spec.selector):
            if not any(inventory.selecting(pod)):  # Otherwise it is another copy of the app.
                return facts.owner_of(pod) or pod
    return None
