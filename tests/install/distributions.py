"""CoreDNS as kubeadm prints it, and reshaped as other distributions have it."""

import functools
import subprocess
import tempfile
from pathlib import Path

import yaml

SCENARIOS = Path(__file__).parents[1] / "lab/scenarios"
KUBEADM_CONFIG = """\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.244.0.1}
nodeRegistration: {name: node, criSocket: "unix:///none.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
"""


@functools.cache
def _printed():
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(KUBEADM_CONFIG)
        config.flush()
        command = "unshare -rn kubeadm init phase addon coredns --print-manifest --config"
        return subprocess.check_output([*command.split(), config.name], text=True)


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    return pod_of(deployment)["containers"][-1]


def kubeadm():
    """Objects by kind."""
    objects = {item["kind"]: item for item in yaml.safe_load_all(_printed()) if item}
    del objects["Service"]["spec"]["clusterIP"], objects["Service"]["metadata"]["resourceVersion"]
    return objects


def k3s():
    objects, scenario = kubeadm(), SCENARIOS / "k3s"
    deployment = objects["Deployment"]
    owner = {"objectset.rio.cattle.io/owner-gvk": "k3s.cattle.io/v1, Kind=Addon"}
    deployment["metadata"]["annotations"] = objects["ConfigMap"]["metadata"]["annotations"] = owner
    del deployment["spec"]["replicas"]
    container, volumes = container_of(deployment), pod_of(deployment)["volumes"]
    container["image"] = "rancher/mirrored-coredns-coredns:1.12.1"
    container["securityContext"]["capabilities"]["drop"] = ["all"]
    container["livenessProbe"]["httpGet"]["port"] = 8080
    container["readinessProbe"]["httpGet"]["port"] = 8181
    container["volumeMounts"].append({"name": "custom", "mountPath": "/etc/coredns/custom"})
    volumes[0]["configMap"]["items"].append({"key": "NodeHosts", "path": "NodeHosts"})
    volumes.append({"name": "custom", "configMap": {"name": "coredns-custom", "optional": True}})
    corefile = (scenario / "Corefile").read_text()
    for name in ("NodeHosts", "custom/"):
        corefile = corefile.replace(name, f"/etc/coredns/{name}")
    hosts = (scenario / "NodeHosts").read_text()
    objects["ConfigMap"]["data"] = {"Corefile": corefile, "NodeHosts": hosts}
    objects["custom"] = config_map(
        "coredns-custom", {path.name: path.read_text() for path in (scenario / "custom").iterdir()}
    )
    return objects


def helm():
    """The release `dns` in a namespace of its own, with a sidecar and a CPU limit."""
    objects, name = kubeadm(), "dns-coredns"
    deployment = objects["Deployment"]
    for kind in ("Deployment", "ConfigMap", "ServiceAccount", "Service"):
        objects[kind]["metadata"] = {"name": name, "namespace": "default"}
    objects["ClusterRoleBinding"]["subjects"][0] |= objects["ServiceAccount"]["metadata"]
    labels = {"k8s-app": "coredns", "app.kubernetes.io/instance": "dns"}
    deployment["metadata"]["labels"] = labels | {"app.kubernetes.io/managed-by": "Helm"}
    deployment["spec"]["selector"]["matchLabels"] = objects["Service"]["spec"]["selector"] = labels
    deployment["spec"]["template"]["metadata"] = {
        "labels": labels,
        "annotations": {"checksum/config": "0"},
    }
    pod = pod_of(deployment)
    pod["serviceAccountName"] = pod["volumes"][0]["configMap"]["name"] = name
    del container_of(deployment)["securityContext"]
    container_of(deployment).update(image="coredns/coredns:1.12.1", imagePullPolicy="Always")
    pod["containers"].insert(0, {"name": "sidecar", "image": "sidecar:1"})
    container_of(deployment)["resources"]["limits"] = {"cpu": "100m", "memory": "0.125Gi"}
    return objects


def config_map(name, data):
    metadata = {"name": name, "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def secret(name, **data):
    metadata = {"name": name, "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}
