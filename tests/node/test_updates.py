"""Dynamic updates under `corepy up`, with its two replicas."""

from tests.support.server import eventually

SYSTEM = "-n", "kube-system"
KEY = "update-key", "c2VjcmV0IGZvciB0aGlzIGV4YW1wbGUgb25seS4uLi4="
SEND = "server {}\nzone dyn.test\n{}\nsend\n"


def replicas(node):
    pods = node.get(*SYSTEM, "pods")["items"]
    return {
        pod["metadata"]["name"]: pod["status"]["podIP"]
        for pod in pods
        if pod["metadata"]["name"].startswith("corepy-")
        and "deletionTimestamp" not in pod["metadata"]
        and any(
            (c["type"], c["status"]) == ("Ready", "True")
            for c in pod["status"].get("conditions", ())
        )
    }


def test_every_replica_gives_an_update_and_so_do_their_successors(node):
    def ask(server, *question):
        return node.run("dig", "+short", f"@{server}", *question).stdout.strip()

    def send(server, lines):
        key = "hmac-sha256:" + ":".join(KEY)
        return node.run("nsupdate", "-y", key, input=SEND.format(server, lines), check=False)

    tsig = "tsig dyn.test {{\nsecret {} {}\n}}".format(*KEY)
    node.up("--add", tsig, "--add", "update dyn.test")
    try:
        old = replicas(node)
        first, second = old.values()
        assert send(first, "update add a.dyn.test 60 A 192.0.2.7").returncode == 0
        assert ask(first, "a.dyn.test") == "192.0.2.7"
        assert "YXDOMAIN" in send(second, "prereq nxdomain a.dyn.test").stderr
        assert ask(second, "a.dyn.test") == "192.0.2.7"
        assert send(second, "update add b.dyn.test 60 A 192.0.2.8").returncode == 0
        eventually(lambda: ask(first, "b.dyn.test") == "192.0.2.8", 60)
        soa = ask(first, "dyn.test", "SOA")

        node.kubectl("delete", "pods", *SYSTEM, *old, "--wait=false")
        eventually(lambda: len(replicas(node).keys() - old.keys()) == 2, 300)
        for server in replicas(node).values():
            assert ask(server, "a.dyn.test", "b.dyn.test").split() == ["192.0.2.7", "192.0.2.8"]
            assert ask(server, "dyn.test", "SOA") == soa
    finally:
        node.down()
        node.kubectl("delete", *SYSTEM, "configmap", "corepy-updates-dyn.test", check=False)
