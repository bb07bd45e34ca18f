"""What else in a cluster may undo an install, and what to do about it."""

from .cluster import Cluster, Object
from .target import Target

_K3S = (
    "k3s puts CoreDNS back when its server restarts. To stop that, create the empty file "
    "/var/lib/rancher/k3s/server/manifests/coredns.yaml.skip on each server node; "
    "or run install again after a restart"
)
_ADDON_MANAGER = (
    "an add-on manager reconciles this Deployment, as on AKS, and will put CoreDNS back at once. "
    "Run corepy beside CoreDNS instead: kubectl apply -k deploy"
)
_EKS = (
    "if CoreDNS is an EKS managed add-on, EKS will put it back. Make it self-managed first: "
    "aws eks delete-addon --cluster-name CLUSTER --addon-name coredns --preserve"
)
_HELM = "Helm manages this Deployment; run corepy uninstall before a helm upgrade or rollback"


def owner_warnings(target: Target) -> list[str]:
    metadata = target.deployment["metadata"]
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    signs = {
        _K3S: annotations.get("objectset.rio.cattle.io/owner-gvk", "").startswith("k3s.cattle.io"),
        _ADDON_MANAGER: labels.get("addonmanager.kubernetes.io/mode") == "Reconcile",
        _EKS: "eks.amazonaws.com/component" in labels,
        _HELM: labels.get("app.kubernetes.io/managed-by") == "Helm",
    }
    return [warning for warning, seen in signs.items() if seen]


async def autoscaler_warnings(cluster: Cluster, target: Target) -> list[str]:
    namespace, name = target.namespace, target.ref.name
    warnings = [
        f"the HorizontalPodAutoscaler {scaler['metadata']['name']} will change the number of "
        "replicas; set its minimum and maximum to the number that you want"
        for scaler in await cluster.find_if_allowed("HorizontalPodAutoscaler", namespace)
        if (scaled := scaler["spec"]["scaleTargetRef"])["name"] == name
        and scaled["kind"] == "Deployment"
    ]
    for deployment in await cluster.find_if_allowed("Deployment", namespace):
        if deployment["spec"]["replicas"] and _scales(deployment, name):
            scaler_name = deployment["metadata"]["name"]
            warnings.append(
                f"{scaler_name} will change the number of replicas; stop it with: "
                f"kubectl -n {namespace} scale deployment {scaler_name} --replicas 0"
            )
    return warnings


def _scales(deployment: Object, name: str) -> bool:
    """Whether this is a cluster-proportional-autoscaler for the Deployment of that name."""
    return any(
        word.lower().removeprefix("--target=") == f"deployment/{name}"
        for container in deployment["spec"]["template"]["spec"]["containers"]
        for word in (*container.get("command", []), *container.get("args", []))
    )
