"""`corepy ui` and `report -o html` on a cluster. tests/page has the browser's side."""

import json

from tests.support.server import eventually

CALL = """
import sys, urllib.request
url, path, body = sys.argv[1:]
base, key = url.split("/#key=")
request = urllib.request.Request(base + path, body.encode(), {"Authorization": f"Bearer {key}"})
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode())
"""


def test_the_page_follows_and_steers_a_cluster(node):
    node.up()
    namespace = node.namespace()
    node.pod("client", namespace)

    def look_up(name):
        return node.exec("client", namespace, "getent", "ahostsv4", name, check=False)

    assert look_up("example.com") and not look_up("kuberentes.default")
    with node.popen("corepy", "ui", "-n", namespace, "--no-browser", "-o", "json") as ui:
        url = json.loads(ui.stdout.readline())["url"]

        def call(path, **body):
            return json.loads(node.run("python", "-c", CALL, url, path, json.dumps(body)).stdout)

        state = call("/state")
        [failure] = state["data"]["failures"]
        assert "kubernetes" in failure["causes"][0]["fix"] and state["lost"] == []
        assert call("/explain", question="kubernetes.default")["resolves"]

        call("/fault", name="example.com", rcode="SERVFAIL", duration="10m")
        assert not look_up("example.com")
        [rule] = call("/state")["rules"]
        assert rule["hits"] and 0 < rule["seconds_left"] <= 600
        call("/end", key=rule["key"])
        assert look_up("example.com") and not node.get("dnsfaults", "-n", namespace)["items"]
        node.kubectl("apply", "--dry-run=server", "--filename=-", input=rule["yaml"])

        gone = node.get("pods", "-n", "kube-system", "-l", "corepy.test/server")["items"][0]
        node.kubectl("delete", "pod", "-n", "kube-system", gone["metadata"]["name"], "--wait=false")
        eventually(lambda: call("/state")["lost"], 120)
        eventually(lambda: call("/state")["reached"] == state["reached"], 240)
    assert node.run("corepy", "report", "-n", namespace, "-o", "html").stdout.startswith("<!doc")
