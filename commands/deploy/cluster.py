"""The few kinds of object that a swap reads and writes."""

from typing import Any, NamedTuple

from corepy.kube.client import ApiError, Client

Object = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
API_VERSIONS = {
    "ClusterRole": f"{RBAC}/v1",
    "ClusterRoleBinding": f"{RBAC}/v1",
    "ConfigMap": "v1",
    "Deployment": "apps/v1",
    "HorizontalPodAutoscaler": "autoscaling/v1",
    "Pod": "v1",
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


class Cluster:
    def __init__(self, client: Client) -> None:
        self.request = client.request
        self.context, self.server = client.context, client.server

    async def get(self, ref: Ref) -> Object | None:
        try:
            return dict(await self.request("GET", ref.path))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def find(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        listing = await self.request("GET", Ref(kind, namespace).collection, params=params)
        return listing.get("items") or []

    async def find_if_allowed(self, kind: str, namespace: str = "", **params: str) -> list[Object]:
        try:
            return await self.find(kind, namespace, **params)
        except ApiError as error:
            if error.status == 403:
                return []
            raise

    async def write(
        self, ref: Ref, old: Object | None, new: Object | None, *, rehearse: bool = False
    ) -> None:
        """Turn `old` into `new`; None is no object. If `old` is out of date, the status is 409."""
        params = {"dryRun": "All"} if rehearse else {}
        if new is None:
            await self.request("DELETE", ref.path, params=params)
        elif old is None:
            await self.request("POST", ref.collection, params=params, body=new)
        else:
            await self.request("PUT", ref.path, params=params, body=new)
