"""Filling the kubernetes plugin's store with the objects of `tests.lab.objects`."""

import json
import time

import msgspec

from corepy.kube import model
from corepy_plugins.kubernetes.store import Store

_TABLES = {
    "Namespace": "namespaces",
    "Service": "services",
    "EndpointSlice": "slices",
    "Pod": "pods",
}


def put(store, *items):
    for item in items:
        table = getattr(store, _TABLES[item["kind"]])
        table.put(msgspec.convert(item, getattr(model, item["kind"])))


def delete(store, item):
    metadata = item["metadata"]
    getattr(store, _TABLES[item["kind"]]).delete(metadata.get("namespace", ""), metadata["name"])


def store_of(*items, **selectors):
    store = Store(**selectors)
    put(store, *items)
    store.mark_synced()
    return store


def manifest(folder, *items):
    """Write the objects to a file, for the option `manifests`."""
    path = folder / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    time.sleep(0.03)  # A file that is read at once is read again later, which would undo `put`.
    return path


def with_ingress(service, *ingress):
    """The Service as a load balancer, with entries such as {"ip": ...} or {"hostname": ...}."""
    spec = service["spec"] | {"type": "LoadBalancer"}
    return service | {"spec": spec, "status": {"loadBalancer": {"ingress": list(ingress)}}}


def alias(key, target):
    """An ExternalName Service."""
    namespace, name = key.split("/")
    metadata = {"name": name, "namespace": namespace}
    spec = {"type": "ExternalName", "externalName": target}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
