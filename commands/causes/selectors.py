"""Why a Service selects no pod."""

from corepy.kube.manifests.pods import POD_NAME_LABEL
from corepy.kube.model import Labels, Object, Other, Service, Workload

from ..sources.facts import Facts
from ..sources.similar import is_typo
from .cause import Cause, blame, label_text

_SELECTOR = ("spec", "selector")
# Controllers add these to the labels of a template.
_ADDED_LABELS = frozenset(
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
# The custom resources that charts commonly hold, and that make no pods.
_PODLESS_GROUPS = ("k8s.io", "cert-manager.io", "istio.io", "traefik.io", "external-secrets.io")
_PODLESS_KINDS = ("Monitor", "Rule", "Route", "Policy", "Secret", "Config", "ScaledObject")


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
    if stray := _match_elsewhere(facts, service):
        message += f"; {stray} has them, but a Service selects only in its own namespace"
        fix = f"move the Service to namespace {stray.namespace}, or the pods to this one"
    elif closest := facts.labelled(service.namespace).closest(service):
        differing = [key for key in selector if closest.labels.get(key) != selector[key]]
        message += f"; the nearest is {closest.item}, with {label_text(closest.labels) or 'none'}"
        fix = "in the selector, " + " and ".join(
            f"set {key}: {closest.labels[key]}" if key in closest.labels else f"remove {key}"
            for key in differing
        )
        if not closest.labels.keys() & selector.keys():
            fix = "select by the labels that the pods have, or give them these"
    return blame("selector-matches-nothing", service, _SELECTOR, message, fix)


def pods_to_come(facts: Facts, service: Service) -> Cause | None:
    """For a Service that selects no pod: why it is right all the same, if it is."""
    selector = service.spec.selector
    if not facts.knows("Pod", service.namespace):
        message = f"{service.name} has no endpoints, and its pods could not be read"
        return blame("no-ready-endpoints", service, _SELECTOR, message, "check the selector")
    wanted = {key: value for key, value in selector.items() if key not in _ADDED_LABELS}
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
    if maker is None and not facts.live and _is_for_other_pods(facts, service):
        message = f"nothing in the manifests resembles the pods that {service.name} selects"
        return blame("not-checked", service, _SELECTOR, message, "add their manifests")
    return _left_to(facts, service, maker) if maker else None


def _is_for_other_pods(facts: Facts, service: Service) -> bool:
    """Its selector has nothing in common with the pods at hand, so it is no typo for theirs."""
    selector, index = service.spec.selector, facts.labelled(service.namespace)
    unrelated = bool(index.members) and not index.shares_a_word(service)
    added = selector.keys() & _ADDED_LABELS
    return unrelated and not added and not _match_elsewhere(facts, service)


def _by_revision(selector: Labels) -> bool:
    return any(key.endswith("-hash") for key in selector)


def _left_to(facts: Facts, service: Service, maker: Object) -> Cause:
    if facts.live:
        message = f"{maker} has no pod that {service.name} selects"
        return blame("no-ready-endpoints", maker, (), message, "see its events for why")
    message = f"the pods of {service.name} depend on {maker}, and cannot be derived from manifests"
    fix = "ask the live cluster, or add the output of `kubectl get pods -o yaml`"
    return blame("not-checked", service, _SELECTOR, message, fix)


def _likely_maker(facts: Facts, service: Service) -> Object | None:
    """What may make or label the pods at run time: an operator, or pods that elect a leader."""
    closest, selector = facts.labelled(service.namespace).closest(service), service.spec.selector
    others = facts.inventory.others
    if closest and (shared := selector.keys() & closest.labels.keys()):
        lacks_only = all(selector[key] == closest.labels[key] for key in shared)
        if lacks_only and (role := facts.role_that_may("pods", "patch", "update")):
            return role
    if closest and is_typo(selector, closest.labels):
        return None
    if service.namespace == "kube-system" and not closest:  # Charts that monitor its parts.
        return facts.inventory.namespaces[service.namespace]
    return next(filter(may_make_pods, others.get(service.namespace, ())), None)


def may_make_pods(item: Other) -> bool:
    group = item.api_version.rpartition("/")[0]
    custom = "." in group and not group.endswith(_PODLESS_GROUPS) and item.template is None
    return custom and not item.kind.endswith(_PODLESS_KINDS)


def _match_elsewhere(facts: Facts, service: Service) -> Object | None:
    inventory = facts.inventory
    for namespace in inventory.namespaces:
        for pod in inventory.pods_with(namespace, service.spec.selector):
            if not any(inventory.selecting(pod)):  # Otherwise it is another copy of the app.
                return facts.owner_of(pod) or pod
    return None
