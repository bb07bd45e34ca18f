"""Kinds of object, and the rights that reading or writing them takes."""

from collections import defaultdict
from difflib import get_close_matches
from typing import NamedTuple

from corepy import Configuration

ANY_VERSION = "*"
UPDATES_LABEL = "corepy.test/updates"
"""On each ConfigMap that keeps a zone's dynamic updates."""

WELL_KNOWN = {
    "v1": """ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
        PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service
        ServiceAccount""",
    "admissionregistration.k8s.io/v1": """MutatingWebhookConfiguration ValidatingAdmissionPolicy
        ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration MutatingAdmissionPolicy
        MutatingAdmissionPolicyBinding""",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "certificates.k8s.io/v1": "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest",
    "coordination.k8s.io/v1": "Lease LeaseCandidate",
    "discovery.k8s.io/v1": "EndpointSlice",
    "events.k8s.io/v1": "Event",
    "gateway.networking.k8s.io/v1": """BackendTLSPolicy GRPCRoute Gateway GatewayClass HTTPRoute
        ListenerSet ReferenceGrant TCPRoute TLSRoute UDPRoute""",
    "networking.k8s.io/v1": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "storage.k8s.io/v1": """CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment
        VolumeAttributesClass""",
}
"""The kinds that can be listed, in the groups whose misspellings can be told without a cluster."""


class Right(NamedTuple):
    group: str
    resource: str
    verb: str
    name: str = ""
    """Of one object in the server's own namespace. Without it, all objects of the cluster."""


class Location(NamedTuple):
    api_version: str
    resource: str

    @property
    def path(self) -> str:
        """Of its objects in all namespaces."""
        return f"{root_of(self.api_version)}/{self.resource}"


def root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def plural_of(kind: str) -> str:
    """The usual name of a kind's resource, for when there is no API server to ask."""
    name = kind.lower()
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    if name.endswith(("ss", "us", "x", "ch", "sh")):
        return f"{name}es"
    return name if name.endswith("s") else f"{name}s"


def is_well_known(api_version: str, kind: str) -> bool:
    group = group_of(api_version)
    return any(group_of(x) == group and kind in kinds.split() for x, kinds in WELL_KNOWN.items())


def misspelling(api_version: str, kind: str) -> str | None:
    """The fix for a kind that no cluster has. None if it is well known, or may be a CRD's."""
    group, groups = group_of(api_version), {group_of(each): each for each in WELL_KNOWN}
    # A CRD's group has a dot. One that is nearly a well-known group may still be someone's own.
    may_be_custom = "." in group and group not in groups
    if is_well_known(api_version, kind):
        return None
    if may_be_custom:
        near = get_close_matches(group, groups, 1, 0.85)
        homes = [groups[x] for x in near if is_well_known(groups[x], kind) and "x-k8s" not in group]
        return f"did you mean {kind} in {homes[0]}?" if homes else None
    ordered = sorted(WELL_KNOWN, key=lambda each: group_of(each) == group)
    known = {x.lower(): f"{x} in {each}" for each in ordered for x in WELL_KNOWN[each].split()}
    near = get_close_matches(kind[:100].lower(), known, 1, 0.7)
    return f"did you mean {known[near[0]]}?" if near else "kubectl api-resources lists the kinds"


def rbac_rules(configuration: Configuration) -> list[dict[str, list[str]]]:
    """The rules of a ClusterRole that lets these plugins do all that they have asked for."""
    verbs: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for right in _rights_of(configuration):
        if not right.name:
            verbs[right.group, right.resource].add(right.verb)
    rules: defaultdict[tuple[str, frozenset[str]], list[str]] = defaultdict(list)
    for (group, resource), wanted in sorted(verbs.items()):
        rules[group, frozenset(wanted)].append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": sorted(wanted)}
        for (group, wanted), resources in rules.items()
    ]


def role_rules(configuration: Configuration) -> list[dict[str, list[str]]]:
    """The rules of a Role in the server's own namespace. Each is for one object."""
    verbs: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for right in _rights_of(configuration):
        if right.name:
            verbs[right.group, right.resource, right.name].add(right.verb)
    return [
        {"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": sorted(v)}
        for (group, resource, name), v in sorted(verbs.items())
    ]


def _rights_of(configuration: Configuration) -> list[Right]:
    plugins = configuration.plugins
    return [right for each in plugins for right in getattr(each, "kubernetes_api_rights", list)()]
