"""Nine planted mistakes on the real node: each fails for a real client, and gets its cause."""

import json
from pathlib import Path

from tests.support.server import eventually

CASES = Path(__file__).parents[1] / "explain/cases"
MISTAKES = {
    ("deployment/web", "http://cart/"): "selector-matches-nothing",
    ("deployment/web", "http://stock/"): "wrong-target-port",
    ("deployment/web", "http://price:8080/"): "wrong-port",
    ("deployment/web", "http://queue:5672/"): "no-such-service",
    ("deployment/web", "http://search/"): "wrong-probe-port",
    ("deployment/web", "http://price.localtest.me:8080/"): "no-such-backend",
    ("pod/worker", "http://price/"): "dns-egress-blocked",
    ("pod/alpine", "amqp://queue.data:5672"): "ndots-skips-search",
    ("pod/legacy", "amqp://queue.data:5672"): "host-network-dns-policy",
}
CONNECT = """
import socket, sys
for host, port in (x.split(":") for x in sys.argv[1:]):
    try:
        socket.create_connection((host, port), 2)
        print(host + ":" + port)
    except OSError:
        pass
"""


def test_each_planted_mistake_gets_its_true_cause(node):
    def corepy(*words):
        return json.loads(node.run("corepy", *words, "-n", "bad", "-o", "json", check=False).stdout)

    def reached(*targets):
        return node.exec("deployment/web", "bad", "python3", "-c", CONNECT, *targets).split()

    def explained(who, url):
        return [cause["code"] for cause in corepy("explain", url, "--from", who)["causes"]]

    node.up()
    files = [f"--filename={CASES / name}" for name in ("broken-urls.yaml", "search-path.yaml")]
    try:
        # The pods are refused until their namespace has its service account.
        eventually(lambda: node.run("kubectl", "apply", *files, check=False).returncode == 0, 120)
        node.kubectl("rollout", "status", "-n", "bad", "deployment/web", "--timeout=3m")
        running = "--for=jsonpath={.status.phase}=Running"
        node.kubectl("wait", "-n", "bad", running, "pods", "--all", "--timeout=3m")
        eventually(lambda: reached("price:80"), 120)
        assert reached("cart:80", "stock:80", "price:8080", "queue:5672", "search:80") == []
        found = node.exec("alpine", "bad", "sh", "-c", "musl-lookup queue.data; true")
        address = node.exec("alpine", "bad", "getent", "ahostsv4", "queue.data").split()[0]
        assert address not in found

        assert explained("deployment/web", "http://price/") == []
        causes = {question: explained(*question) for question in MISTAKES}
        # Both are true: no controller serves that host, and nothing stands behind queue.
        causes["deployment/web", "http://price.localtest.me:8080/"].remove("upstream-denies")
        causes["pod/alpine", "amqp://queue.data:5672"].remove("no-ready-endpoints")
        assert causes == {question: [code] for question, code in MISTAKES.items()}
        linted = [x["cause"] or x["code"] for x in corepy("lint")["findings"]]
        assert sorted(linted) == sorted(MISTAKES.values())
    finally:
        node.kubectl("delete", "namespaces", "bad", "data", "--ignore-not-found", "--wait=false")
