"""What the options of `kubernetes` keep from being served."""

from corepy.kube.model import Object

from .cause import Cause, blame, listed
from .cluster import Cluster


def hidden_namespace(cluster: Cluster, namespace: str) -> Cause | None:
    options, item = cluster.options, cluster.inventory.namespaces[namespace]
    if options.namespaces and namespace not in options.namespaces:
        message = f"the Corefile serves only the namespaces {listed(options.namespaces)}"
        return cluster.blame_option(
            "hidden-by-namespaces", "namespaces", message, f"add {namespace}"
        )
    if not options.namespace_labels.matches(item.metadata.labels):
        message = "the Corefile serves only namespaces with the labels "
        message += f"{options.namespace_labels.text}, which {namespace} lacks"
        fix = "label the namespace, or change namespace_labels"
        return blame("hidden-by-namespaces", item, ("metadata", "labels"), message, fix)
    return None


def hidden_service(cluster: Cluster, item: Object) -> Cause | None:
    labels = cluster.options.labels
    if labels.matches(item.metadata.labels):
        return None
    message = f"the Corefile serves only objects with the labels {labels.text}, "
    message += f"which {item.name} lacks"
    fix = f"label the {item.kind}, or change the labels option"
    return blame("hidden-by-labels", item, ("metadata", "labels"), message, fix)
