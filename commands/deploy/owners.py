"""What else in a cluster may put the DNS Service back as it was, and start CoreDNS again."""

from corepy.kube.discovery import DnsDeployment

from ..cluster import Object

_BESIDE = "It then takes a share of the queries, until you run corepy up again"


def owner_warnings(target: DnsDeployment, nodes: list[Object]) -> list[str]:
    labels = target.deployment["metadata"].get("labels", {})
    # MicroK8s ships the add-on manager's label, but no add-on manager.
    microk8s = any("microk8s.io/cluster" in node["metadata"].get("labels", {}) for node in nodes)
    reconciled = labels.get("addonmanager.kubernetes.io/mode") == "Reconcile"
    signs = {
        "an add-on manager, as on AKS,": reconciled and not microk8s,
        "EKS, if it manages this add-on,": "eks.amazonaws.com/component" in labels,
        "a helm upgrade or rollback": labels.get("app.kubernetes.io/managed-by") == "Helm",
    }
    return [
        f"{who} may put the DNS Service back, and start CoreDNS again. {_BESIDE}"
        for who, seen in signs.items()
        if seen
    ]
