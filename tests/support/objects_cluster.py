"""An API server of a module's own, for DNSRecord and DNSFault objects."""

import pytest

from corepy import load_configuration
from corepy.kube import rbac_rules
from corepy_plugins.control.crds import definitions
from tests.lab import sandbox
from tests.support.cluster import start_cluster

COREFILE = """. {
    control 127.0.0.1:0 {
        objects
    }
    cache
    hosts {
        192.0.2.1 api.test db.test
        fallthrough
    }
    kubernetes cluster.local {
        kubeconfig KUBECONFIG
    }
}"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With the definitions, and a Corefile whose account has just the rights that it asks for."""
    with start_cluster(tmp_path_factory.mktemp("cluster")) as own:
        for definition in definitions():
            own.api.create(definition)
        checked = load_configuration("Corefile", COREFILE, checking=True)
        token = own.token(sandbox.COREDNS_READS, "corepy")
        head = {"apiVersion": f"{sandbox.RBAC}/v1", "metadata": {"name": "objects"}}
        own.api.create(head | {"kind": "ClusterRole", "rules": rbac_rules(checked)})
        account = {"kind": "ServiceAccount", "namespace": "kube-system", "name": "corepy"}
        binding = {"roleRef": {"kind": "ClusterRole", "name": "objects"}, "subjects": [account]}
        own.api.create(head | {"kind": "ClusterRoleBinding"} | binding)
        own.wait_until_allowed(
            "system:serviceaccount:kube-system:corepy", "corepy.test", "dnsfaults"
        )
        for plural in ("dnsrecords", "dnsfaults", "dnsreplicas"):
            path = f"/apis/corepy.test/v1/{plural}"
            sandbox.wait_for(lambda path=path: own.api.call("GET", path), plural)
        own.corefile = COREFILE.replace("KUBECONFIG", str(own.kubeconfig({"token": token})))
        yield own
