"""Only a node that runs here, on a network of this machine's, gives the machine an address."""

import json
import subprocess
import sys

from tests.support.needs import needs

NETWORK = """ip link add near type veth peer name far; ip link set near up; ip link set far up
ip addr add 172.18.0.1/24 dev near; ip route add default via 172.18.0.9; exec "$@" """
PROGRAM = """import json, sys
from corepy_commands.deploy.host_address import host_address
print(json.dumps([host_address([node]) for node in json.load(sys.stdin)]))"""


def node(address, provider="kind://docker/kind/kind-worker"):
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    return {"metadata": {}, "spec": {"providerID": provider}, "status": status}


@needs("root", "namespaces", "ip")
def test_the_address_beside_the_nodes():
    behind_a_router, another_machine = node("172.18.1.2"), node("172.18.0.2", "k3s://nas")
    nodes = json.dumps([node("172.18.0.2"), behind_a_router, another_machine])
    command = ["unshare", "-n", "sh", "-ec", NETWORK, "-", sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, input=nodes, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == ["172.18.0.1", None, None]
