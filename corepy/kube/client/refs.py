"""Naming one object, of the kinds that the commands read and write."""

from typing import Any, NamedTuple

Object = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
API_VERSIONS = {
    "ClusterRole": f"{RBAC}/v1",
    "ClusterRoleBinding": f"{RBAC}/v1",
    "ConfigMap": "v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "DNSFault": "corepy.test/v1",
    "DNSRecord": "corepy.test/v1",
    "Deployment": "apps/v1",
    "HorizontalPodAutoscaler": "autoscaling/v1",
    "Lease": "coordination.k8s.io/v1",
    "Node": "v1",
    "Pod": "v1",
    "Role": f"{RBAC}/v1",
    "RoleBinding": f"{RBAC}/v1",
    "Secret": "v1",
    "Service": "v1",
    "SubjectAccessReview": "authorization.k8s.io/v1",
}


class Ref(NamedTuple):
    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"

    @property
    def collection(self) -> str:
        version = API_VERSIONS[self.kind]
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{self.kind.lower()}s"

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"
