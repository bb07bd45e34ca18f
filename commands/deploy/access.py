"""Rights that corepy needs, and that CoreDNS's service account may lack."""

from corepy import Configuration
from corepy.kube import rbac_rules
from corepy.kube.client import ApiError

from .cluster import RBAC, Cluster, Object, Ref
from .target import Target

ROLE = Ref("ClusterRole", name="corepy-install")
BINDING = Ref("ClusterRoleBinding", name=ROLE.name)


def account_of(target: Target) -> str:
    return str(target.pod.get("serviceAccountName", "default"))


def role_and_binding(name: str, target: Target, rules: list[Object]) -> dict[Ref, Object]:
    subject = {"kind": "ServiceAccount", "name": account_of(target), "namespace": target.namespace}
    role = {"apiGroup": RBAC, "kind": ROLE.kind, "name": name}
    return {
        ROLE._replace(name=name): {"rules": rules},
        BINDING._replace(name=name): {"subjects": [subject], "roleRef": role},
    }


async def grants(
    cluster: Cluster, target: Target, configuration: Configuration, earlier: Object | None
) -> dict[Ref, Object]:
    """A role and its binding for what is missing. `earlier` is the role of an earlier install."""
    granted = {name for rule in (earlier or {}).get("rules") or [] for name in rule["resources"]}
    rules = [
        {"verbs": rule["verbs"], "apiGroups": [group], "resources": [resource]}
        for rule in rbac_rules(configuration)
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        if resource in granted or not await _may(cluster, target, group, resource, rule["verbs"])
    ]
    return role_and_binding(ROLE.name, target, rules) if rules else {}


async def _may(
    cluster: Cluster, target: Target, group: str, resource: str, verbs: list[str]
) -> bool:
    accounts = "system:serviceaccounts"
    who = {
        "user": f"system:serviceaccount:{target.namespace}:{account_of(target)}",
        "groups": [accounts, f"{accounts}:{target.namespace}", "system:authenticated"],
    }
    resource, _, part = resource.partition("/")
    for verb in verbs:
        action = {"group": group, "resource": resource, "subresource": part, "verb": verb}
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
