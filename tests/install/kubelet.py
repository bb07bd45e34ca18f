"""For tests without a kubelet, these play its parts: volumes, and the status of pods."""

import contextlib
import http.client
import threading

from tests.install.distributions import container_of, pod_of
from tests.lab import sandbox

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def waiting(reason, message):
    state = {"waiting": {"reason": reason, "message": message}}
    container = {"name": "coredns", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    return {"containerStatuses": [container | {"state": state}]}


UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "message": "Insufficient memory"}
FATES = {
    "corepy:absent": waiting("ImagePullBackOff", "Back-off pulling image"),
    "corepy:crashes": waiting("CrashLoopBackOff", "back-off 10s \x1b[2J"),
    "corepy:slow": waiting("CreateContainerConfigError", "failed to sync secret cache: timed out"),
    "corepy:pending": {"conditions": [UNSCHEDULABLE]},
}


def project_volumes(api, deployment, folder):
    """Write the container's ConfigMap volumes under FOLDER, and map mount points to them."""
    volumes = {volume["name"]: volume["configMap"] for volume in pod_of(deployment)["volumes"]}
    maps = f"/api/v1/namespaces/{deployment['metadata']['namespace']}/configmaps"
    mounts = {}
    for mount in container_of(deployment)["volumeMounts"]:
        source = volumes[mount["name"]]
        data = api.call("GET", f"{maps}/{source['name']}")["data"]
        mounts[mount["mountPath"]] = place = folder / mount["name"]
        place.mkdir(parents=True)
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            (place / item["path"]).parent.mkdir(exist_ok=True)
            (place / item["path"]).write_text(data[item["key"]])
    return mounts


def _collect_garbage(api, pods):
    """The real collector stalls for half a minute whenever a CustomResourceDefinition goes."""
    sets = api.call("GET", "/apis/apps/v1/replicasets")["items"]
    owners = [*sets, *api.call("GET", "/apis/apps/v1/deployments")["items"]]
    alive = {owner["metadata"]["uid"] for owner in owners}
    for version, kind, items in (("apps/v1", "ReplicaSet", sets), ("v1", "Pod", pods)):
        for item in items:
            if any(ref["uid"] not in alive for ref in item["metadata"].get("ownerReferences", [])):
                with contextlib.suppress(http.client.HTTPException):
                    api.delete(item | {"apiVersion": version, "kind": kind})


@contextlib.contextmanager
def running_pods(cluster, fates):
    """Give each new pod the status that FATES has for its image: by default, READY."""
    stop = threading.Event()

    def work():
        done = set()
        with contextlib.closing(sandbox.Api(cluster.ca, cluster.port)) as api:
            while not stop.wait(0.1):
                pods = api.call("GET", "/api/v1/pods")["items"]
                _collect_garbage(api, pods)
                for pod in pods:
                    if pod["metadata"]["uid"] in done:
                        continue
                    status = fates.get(pod["spec"]["containers"][-1]["image"], READY)
                    name = {"name": pod["spec"]["containers"][-1]["name"]}
                    named = [entry | name for entry in status.get("containerStatuses", [])]
                    status = status | {"containerStatuses": named}
                    path = sandbox.location(pod | {"apiVersion": "v1", "kind": "Pod"})
                    with contextlib.suppress(http.client.HTTPException):  # it may be gone
                        api.call("PATCH", f"{path}/status", {"status": status})
                        done.add(pod["metadata"]["uid"])

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
