"""The Deployment that `corepy up` runs: CoreDNS's pod template, with corepy in it."""

import base64
import re
from copy import deepcopy
from itertools import product

from corepy import Configuration
from corepy.kube.discovery import SERVER, DnsDeployment, contents_of
from corepy_plugins.shared.selftest import VARIABLE

from ..cluster import API_VERSIONS, Object, Ref
from .overlay import FOLDER, OVERLAY, OWN_COREFILE
from .steps import digest_of

NAME = "corepy"
"""Of the Deployment, and of its container."""
DIGEST = "corepy/digest"
"""An annotation that tells the pods of one template from those of another."""
LOADING = "corepy/loading"
"""An annotation of the pods' ConfigMap, while some of them may still run its earlier files."""
UPDATE_STORE = {"COREPY_UPDATE_STORE": "cluster"}
"""It makes `update` keep its changes in ConfigMaps, which all replicas share."""
_LEAST_MEMORY_MIB = 512
"""CoreDNS's usual limit of 170Mi leaves no room for a plugin's packages."""
_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_FIELDS = {VARIABLE: "status.podIP", "POD_NAME": "metadata.name"}
_FIELDS["POD_NAMESPACE"] = "metadata.namespace"


def joined_rules(earlier: list[Object], new: list[Object]) -> list[Object]:
    """The earlier rules, and those of the new ones that grant more."""

    def rights(rule: Object) -> set[tuple[str, ...]]:
        keys = "apiGroups", "resources", "resourceNames", "verbs"
        return set(product(*(rule.get(key, [""]) for key in keys)))

    granted = {right for rule in earlier for right in rights(rule)}
    return earlier + [rule for rule in new if not rights(rule) <= granted]


def role_and_binding(coredns: DnsDeployment, kind: str, rules: list[Object]) -> dict[Ref, Object]:
    """A Role or a ClusterRole for CoreDNS's account, which corepy's pods have too."""
    if not rules:
        return {}
    account = coredns.pod.get("serviceAccountName", "default")
    name = f"{NAME}-{digest_of([rules, coredns.namespace, account])}"
    ref = Ref(kind, coredns.namespace if kind == "Role" else "", name)
    subject = {"kind": "ServiceAccount", "name": account, "namespace": coredns.namespace}
    role = {"apiGroup": API_VERSIONS[kind].partition("/")[0], "kind": kind, "name": name}
    binding = {"subjects": [subject], "roleRef": role}
    return {ref: {"rules": rules}, ref._replace(kind=f"{kind}Binding"): binding}


def config_map(files: dict[str, bytes]) -> Object:
    body: Object = {}
    for path, data in files.items():
        try:
            text = data.decode()
        except UnicodeDecodeError:
            body.setdefault("binaryData", {})[_key(path)] = base64.b64encode(data).decode()
        else:
            body.setdefault("data", {})[_key(path)] = text
    return body


def files_of(body: Object) -> dict[str, bytes]:
    """The reverse of `config_map`."""
    return {f"{FOLDER}/{key.replace('.', '/', 1)}": data for key, data in contents_of(body).items()}


def mounted(target: DnsDeployment) -> Ref:
    """The ConfigMap with the overlay and the plugin files."""
    return Ref("ConfigMap", target.namespace, _volume(target).get("name", ""))


def mount(target: DnsDeployment, files: Ref) -> None:
    """The last change of the template, for it sets the digest by which new pods are known."""
    _volume(target)["name"] = files.name
    template = target.deployment["spec"]["template"]
    template["metadata"]["annotations"].pop(DIGEST, None)
    template["metadata"]["annotations"][DIGEST] = digest_of(template)


def is_loading(files: Object) -> bool:
    return LOADING in files["metadata"].get("annotations", {})


def _volume(target: DnsDeployment) -> Object:
    volumes = target.pod.get("volumes", [])
    return next((x.get("configMap", {}) for x in volumes if x["name"] == NAME), {})


def memory_limit(container: Object) -> int | None:
    text = container.get("resources", {}).get("limits", {}).get("memory", "")
    memory = re.fullmatch(r"([\d.]+)(k|Ki|[MG]i?|)", text)
    return int(float(memory[1]) * _UNITS[memory[2]]) if memory else None


def _key(path: str) -> str:
    return path.removeprefix(f"{FOLDER}/").replace("/", ".")


def new_deployment(
    coredns: DnsDeployment, image: str, files: dict[str, bytes], replicas: int
) -> DnsDeployment:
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
    pod.setdefault("volumes", []).append({"name": NAME, "configMap": {"items": items}})

    container = next(c for c in pod["containers"] if c["name"] == coredns.container_name)
    container.pop("command", None)
    conf = OWN_COREFILE if OWN_COREFILE in files else flags.conf
    container.update(name=NAME, image=image, imagePullPolicy="IfNotPresent")
    container["args"] = ["-conf", conf, "-overlay", OVERLAY, "-dns.port", flags.port]
    named = {variable["name"] for variable in container.setdefault("env", [])}
    container["env"] += [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in _FIELDS.items()
        if name not in named
    ]
    container["env"] += [{"name": name, "value": value} for name, value in UPDATE_STORE.items()]
    container.pop("readinessProbe", None)  # see fit_to
    point = {"name": NAME, "mountPath": FOLDER, "readOnly": True}
    container.setdefault("volumeMounts", []).append(point)
    capabilities = container.get("securityContext", {}).get("capabilities", {})
    if capabilities.get("drop") and "NET_BIND_SERVICE" not in capabilities.setdefault("add", []):
        capabilities["add"].append("NET_BIND_SERVICE")
    limits = container.get("resources", {}).get("limits", {})
    limits.pop("cpu", None)  # With the Helm chart's 100m, corepy would take a minute to start.
    if (memory := memory_limit(container)) and memory < _LEAST_MEMORY_MIB << 20:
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
    return DnsDeployment({"metadata": metadata, "spec": spec, "status": {}}, NAME)


def fit_to(target: DnsDeployment, configuration: Configuration) -> None:
    """Add what depends on the Corefile."""
    uses = [use for block in configuration.blocks for use in block.source.directives]
    port = next(use.address(0, ("", 8181))[1] for use in uses if use.name == "ready")
    probe = {"httpGet": {"path": "/ready", "port": port}, "periodSeconds": 1, "timeoutSeconds": 5}
    target.container["readinessProbe"] = probe | {"failureThreshold": 10}
    if not any(use.name == "health" and use.option("lameduck") for use in uses):
        # A pod must go on answering until kube-proxy has stopped sending it queries.
        pause = {"exec": {"command": ["python3", "-c", "import time; time.sleep(5)"]}}
        target.container.setdefault("lifecycle", {})["preStop"] = pause
