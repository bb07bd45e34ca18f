import json
import subprocess
from pathlib import Path

import pytest

from tests.install.distributions import container_of
from tests.install.kubelet import project_volumes
from tests.lab.sandbox import RBAC, collection
from tests.support.cluster import start_cluster
from tests.support.needs import needs
from tests.support.server import eventually

pytestmark = needs("kubectl")

DEPLOY = Path(__file__).parents[2] / "deploy"
ACCOUNT = "system:serviceaccount:corepy:corepy"
AUDIT_POLICY = f"""\
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{{level: Metadata, users: ["{ACCOUNT}"]}}]
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One with the kustomization applied, and a log of what its account asks for."""
    work = tmp_path_factory.mktemp("cluster")
    (work / "policy").write_text(AUDIT_POLICY)
    audit = f"--audit-policy-file={work}/policy", f"--audit-log-path={work}/audit"
    with start_cluster(work, *audit) as cluster:
        flags = ["--kubeconfig", cluster.admin_kubeconfig, "--cache-dir", work / "cache"]
        subprocess.run(
            ["kubectl", *flags, "--warnings-as-errors", "apply", "-k", DEPLOY], check=True
        )
        yield cluster


@pytest.fixture
def deployment(api):
    return api.call("GET", "/apis/apps/v1/namespaces/corepy/deployments/corepy")


def test_two_restricted_pods_stand_behind_their_own_service(api, deployment):
    template = deployment["spec"]["template"]
    service = api.call("GET", "/api/v1/namespaces/corepy/services/corepy")["spec"]
    assert deployment["spec"]["replicas"] == 2
    assert service["selector"] == template["metadata"]["labels"]
    ports = {(port["name"], port["protocol"]) for port in container_of(deployment)["ports"]}
    assert {(port["targetPort"], port["protocol"]) for port in service["ports"]} == ports
    pod = template | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] |= {"name": "admitted", "namespace": "corepy"}
    assert api.call("POST", collection(pod) + "?dryRun=All", pod)["status"]["phase"] == "Pending"


def test_the_role_is_enough_and_no_more(cluster, api, deployment, serve, tmp_path):
    cluster.wait_until_allowed(ACCOUNT, "", "services")
    path = "/api/v1/namespaces/corepy/serviceaccounts/corepy/token"
    token = api.call("POST", path, {"spec": {}})["status"]["token"]
    folder = project_volumes(api, deployment, tmp_path)["/etc/coredns"]
    corefile = (folder / "Corefile").read_text()
    for in_pod, here in {
        ".:53 {": ".:PORT {\nbind 127.0.0.1",
        "health {": "health HEALTH {",
        "lameduck 5s": "",
        "ready": "ready READY",
        ":9153": "METRICS",
        "pods insecure": f"pods insecure\nkubeconfig {cluster.kubeconfig({'token': token})}",
        "/etc/resolv.conf": "127.0.0.1:9",
    }.items():
        assert in_pod in corefile
        corefile = corefile.replace(in_pod, here)
    server = serve(corefile)
    eventually(lambda: server.get("READY", "/ready")[0] == 200)
    address = api.call("GET", "/api/v1/namespaces/corepy/services/corepy")["spec"]["clusterIP"]
    assert server.values("corepy.corepy.svc.cluster.local") == [address]

    rules = api.call("GET", f"/apis/{RBAC}/v1/clusterroles/corepy")["rules"]
    granted = {(v, r) for rule in rules for v in rule["verbs"] for r in rule["resources"]}

    def used():
        events = map(json.loads, (cluster.work / "audit").read_text().split("\n")[:-1])
        return {(e["verb"], e["objectRef"]["resource"]) for e in events if "objectRef" in e}

    eventually(lambda: used() >= granted)
    assert used() == granted
