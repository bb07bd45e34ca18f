"""What else in a cluster may start CoreDNS again."""

from corepy.kube.discovery import DnsDeployment

from ..cluster import Cluster, Object

_BESIDE = "It would then answer beside corepy; corepy status shows that, and corepy up stops it"


async def owner_warnings(cluster: Cluster, target: DnsDeployment, nodes: list[Object]) -> list[str]:
    labels = target.deployment["metadata"].get("labels", {})
    # MicroK8s ships the add-on manager's label, but no add-on manager.
    microk8s = any("microk8s.io/cluster" in node["metadata"].get("labels", {}) for node in nodes)
    reconciled = labels.get("addonmanager.kubernetes.io/mode") == "Reconcile"
    signs = {
        "an add-on manager, as on AKS,": reconciled and not microk8s,
        "EKS, if it manages this add-on,": "eks.amazonaws.com/component" in labels,
        "a helm upgrade or rollback": labels.get("app.kubernetes.io/managed-by") == "Helm",
    }
    warnings = [f"{who} may start CoreDNS again. {_BESIDE}" for who, seen in signs.items() if seen]
    # A HorizontalPodAutoscaler leaves a Deployment with no replicas alone.
    for deployment in await cluster.find_if_allowed("Deployment", target.namespace):
        if deployment["spec"]["replicas"] and _scales(deployment, target.ref.name):
            name = deployment["metadata"]["name"]
            warnings.append(
                f"{name} will start CoreDNS again; stop it with: "
                f"kubectl -n {target.namespace} scale deployment {name} --replicas 0"
            )
    return warnings


def _scales(deployment: Object, name: str) -> bool:
    """Whether this is a cluster-proportional-autoscaler for the Deployment of that name."""
    return any(
        word.lower().removeprefix("--target=") == f"deployment/{name}"
        for container in deployment["spec"]["template"]["spec"]["containers"]
        for word in (*container.get("command", []), *container.get("args", []))
    )
