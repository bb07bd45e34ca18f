"""The Deployment that `corepy up` runs: CoreDNS's pod template, with corepy in it."""

import hashlib
import json
import re
from copy import deepcopy

from corepy import Configuration

from .cluster import Object, Ref
from .overlay import FOLDER, OVERLAY, OWN_COREFILE
from .record import NAME
from .settings import DIGEST, SELF_TEST, added_capabilities
from .shipping import as_config_map
from .target import SERVER, Target

_LEAST_MEMORY_MIB = 512
"""CoreDNS's usual limit of 170Mi leaves no room for a plugin's packages."""
_VARIABLES: list[Object] = [
    SELF_TEST,
    {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
]


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def config_map(namespace: str, files: dict[str, bytes]) -> tuple[Ref, Object]:
    """It is named by its content, so running pods keep theirs while new ones are tried."""
    body = as_config_map({_key(path): data for path, data in files.items()}) | {"immutable": True}
    return Ref("ConfigMap", namespace, f"{NAME}-{digest_of(body)}"), body


def _key(path: str) -> str:
    return path.removeprefix(f"{FOLDER}/").replace("/", ".")


def new_deployment(coredns: Target, image: str, files: dict[str, bytes], replicas: int) -> Target:
    """Its pods keep CoreDNS's labels, which the Service, NetworkPolicies and monitors select."""
    template = deepcopy(coredns.deployment["spec"]["template"])
    template["metadata"]["labels"][SERVER] = "up"
    template["metadata"].setdefault("annotations", {})
    pod, flags = template["spec"], coredns.flags()
    # New pods must fit beside the old ones, also on a single node.
    rivals = pod.get("affinity", {}).get("podAntiAffinity", {})
    rivals.pop("requiredDuringSchedulingIgnoredDuringExecution", None)
    if spread := pod.get("topologySpreadConstraints"):  # k3s has a strict one
        spread[:] = [rule for rule in spread if rule["whenUnsatisfiable"] != "DoNotSchedule"]
    items = [{"key": _key(path), "path": path.removeprefix(f"{FOLDER}/")} for path in sorted(files)]
    source = {"name": config_map(coredns.namespace, files)[0].name, "items": items}
    pod.setdefault("volumes", []).append({"name": NAME, "configMap": source})

    container = next(c for c in pod["containers"] if c["name"] == coredns.container_name)
    container.pop("command", None)
    conf = OWN_COREFILE if OWN_COREFILE in files else flags.conf
    container.update(name=NAME, image=image, imagePullPolicy="IfNotPresent")
    container["args"] = ["-conf", conf, "-overlay", OVERLAY, "-dns.port", flags.port]
    named = {variable["name"] for variable in container.setdefault("env", [])}
    container["env"] += [variable for variable in _VARIABLES if variable["name"] not in named]
    container.pop("readinessProbe", None)  # see fit_to
    mount = {"name": NAME, "mountPath": FOLDER, "readOnly": True}
    container.setdefault("volumeMounts", []).append(mount)
    if capabilities := added_capabilities(coredns):
        container["securityContext"]["capabilities"]["add"] = capabilities
    limits = container.get("resources", {}).get("limits", {})
    memory = re.fullmatch(r"(\d+)Mi?", limits.get("memory", ""))
    if memory and int(memory[1]) < _LEAST_MEMORY_MIB:
        limits["memory"] = f"{_LEAST_MEMORY_MIB}Mi"

    spec = {
        "replicas": replicas,
        "paused": False,
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": {SERVER: "up"}},
        "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}},
        "template": template,
    }
    metadata = {"namespace": coredns.namespace, "name": NAME}
    return Target({"metadata": metadata, "spec": spec, "status": {}}, NAME)


def fit_to(target: Target, configuration: Configuration) -> None:
    """Add what depends on the Corefile, and then the digest by which new pods are known."""
    uses = [use for block in configuration.blocks for use in block.source.directives]
    port = next(use.address(0, ("", 8181))[1] for use in uses if use.name == "ready")
    probe = {"httpGet": {"path": "/ready", "port": port}, "periodSeconds": 1, "timeoutSeconds": 5}
    target.container["readinessProbe"] = probe | {"failureThreshold": 10}
    if not any(use.name == "health" and use.option("lameduck") for use in uses):
        # A pod must go on answering until kube-proxy has stopped sending it queries.
        pause = {"exec": {"command": ["python3", "-c", "import time; time.sleep(5)"]}}
        target.container.setdefault("lifecycle", {})["preStop"] = pause
    template = target.deployment["spec"]["template"]
    template["metadata"]["annotations"][DIGEST] = digest_of(template)
