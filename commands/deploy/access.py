"""Reads that corepy needs, and that CoreDNS's service account may lack."""

from corepy import Configuration
from corepy.kube import Source
from corepy.kube.client import ApiError

from .cluster import RBAC, Cluster, Object, Ref
from .target import Target

ROLE = Ref("ClusterRole", name="corepy-install")
BINDING = Ref("ClusterRoleBinding", name=ROLE.name)
_VERBS = ["list", "watch"]
_GROUPS = {"endpointslices": "discovery.k8s.io", "namespaces": "", "pods": "", "services": ""}


def watched(configuration: Configuration) -> set[str]:
    """The resources that this configuration reads with the pod's own account."""
    resources: set[str] = set()
    for block in configuration.blocks:
        if (kubernetes := block.plugin("kubernetes")) and _is_own(kubernetes.options.source):
            resources |= {"namespaces", "services"}
            resources |= {"endpointslices"} if kubernetes.options.endpoints else set()
            resources |= {"pods"} if kubernetes.needs_pods else set()
    return resources


def _is_own(source: Source) -> bool:
    return not (source.manifests or source.kubeconfig or source.endpoint)


async def grants(
    cluster: Cluster, target: Target, resources: set[str], earlier: Object | None
) -> dict[Ref, Object]:
    """A role and its binding for what is missing. `earlier` is the role of an earlier install."""
    account = target.pod.get("serviceAccountName", "default")
    granted = {name for rule in (earlier or {}).get("rules") or [] for name in rule["resources"]}
    rules = [
        {"verbs": _VERBS, "apiGroups": [_GROUPS[resource]], "resources": [resource]}
        for resource in sorted(resources)
        if resource in granted or not await _may_watch(cluster, target.namespace, account, resource)
    ]
    subject = {"kind": "ServiceAccount", "name": account, "namespace": target.namespace}
    role = {"apiGroup": RBAC, "kind": ROLE.kind, "name": ROLE.name}
    return (
        {ROLE: {"rules": rules}, BINDING: {"subjects": [subject], "roleRef": role}} if rules else {}
    )


async def _may_watch(cluster: Cluster, namespace: str, account: str, resource: str) -> bool:
    accounts = "system:serviceaccounts"
    who = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": [accounts, f"{accounts}:{namespace}", "system:authenticated"],
    }
    for verb in _VERBS:
        action = {"group": _GROUPS[resource], "resource": resource, "verb": verb}
        body = {"spec": {**who, "resourceAttributes": action}}
        try:
            review = await cluster.request("POST", Ref("SubjectAccessReview").collection, body=body)
        except ApiError as error:
            if error.status == 403:  # Who may not ask may not grant either. The rollout will tell.
                return True
            raise
        if not review["status"]["allowed"]:
            return False
    return True
