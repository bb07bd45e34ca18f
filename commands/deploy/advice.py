"""What else in a cluster may undo an `install` or an `up`, and what to do about it."""

from contextlib import suppress

from corepy.kube.client import ApiError

from .cluster import Cluster, Object, Ref
from .nodes import is_microk8s
from .target import SYSTEM, Target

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
_KUBEADM = (
    "kubeadm reads CoreDNS's version from the image's tag. After this install, kubeadm upgrade and "
    "kubeadm init phase addon coredns either fail, or put CoreDNS back under a Corefile that it "
    "may not be able to run. Use corepy up instead, or run corepy uninstall before either"
)
_MINIKUBE = (
    "minikube start can run kubeadm's add-on phase again, and RESETS THE CLUSTER when that fails, "
    "as it will on corepy's image. Use corepy up instead, or run corepy uninstall before "
    "minikube stop"
)
_BESIDE = "It would then answer beside corepy; corepy status shows that, and corepy up stops it"
_REVIVALS = {
    _ADDON_MANAGER: f"an add-on manager, as on AKS, may start CoreDNS again. {_BESIDE}",
    _EKS: f"if CoreDNS is an EKS managed add-on, EKS may start it again. {_BESIDE}",
    _HELM: f"a helm upgrade or rollback may start CoreDNS again. {_BESIDE}",
}


async def owner_warnings(cluster: Cluster, target: Target) -> list[str]:
    metadata = target.deployment["metadata"]
    labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
    nodes = await cluster.find_if_allowed("Node", limit="10")
    # MicroK8s ships the add-on manager's label, but no add-on manager.
    microk8s = cluster.context == "microk8s" or any(map(is_microk8s, nodes))
    signs = {
        _K3S: annotations.get("objectset.rio.cattle.io/owner-gvk", "").startswith("k3s.cattle.io"),
        _ADDON_MANAGER: labels.get("addonmanager.kubernetes.io/mode") == "Reconcile"
        and not microk8s,
        _EKS: "eks.amazonaws.com/component" in labels,
        _HELM: labels.get("app.kubernetes.io/managed-by") == "Helm",
        _KUBEADM: await _is_kubeadms(cluster, target),
        _MINIKUBE: any("minikube.k8s.io/name" in n["metadata"].get("labels", {}) for n in nodes),
    }
    return [warning for warning, seen in signs.items() if seen]


async def revival_warnings(cluster: Cluster, target: Target) -> list[str]:
    """For `up`, which only scales CoreDNS to zero."""
    owners = await owner_warnings(cluster, target)
    warnings = [_REVIVALS[owner] for owner in owners if owner in _REVIVALS]
    return warnings + await autoscaler_warnings(cluster, target, horizontal=False)


async def _is_kubeadms(cluster: Cluster, target: Target) -> bool:
    writers = target.deployment["metadata"].get("managedFields", [])
    if any(writer.get("manager") == "kubeadm" for writer in writers):
        return True
    with suppress(ApiError):
        return await cluster.get(Ref("ConfigMap", SYSTEM, "kubeadm-config")) is not None
    return False


async def autoscaler_warnings(
    cluster: Cluster, target: Target, *, horizontal: bool = True
) -> list[str]:
    """A HorizontalPodAutoscaler leaves a Deployment with no replicas alone."""
    namespace, name = target.namespace, target.ref.name
    warnings = [
        f"the HorizontalPodAutoscaler {scaler['metadata']['name']} will change the number of "
        "replicas; set its minimum and maximum to the number that you want"
        for scaler in await cluster.find_if_allowed("HorizontalPodAutoscaler", namespace)
        if horizontal
        and (scaled := scaler["spec"]["scaleTargetRef"])["name"] == name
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
