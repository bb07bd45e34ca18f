"""The Redis example in the cluster's pods, with its library and its password."""

import contextlib

from tests.image.building import PROJECT
from tests.support.needs import needs
from tests.support.server import eventually

PASSWORD = "a-password-only-for-this-test"
PORT = "16379"


@needs("redis-server", "redis-cli")
def test_the_redis_example_gets_its_password_and_follows_the_store(node, tmp_path):
    namespace = node.namespace()
    node.pod("client", namespace)
    address = node.get("pod", "-n", namespace, "client")["status"]["hostIP"]

    def redis(*words, check=True):
        command = "redis-cli", "-h", address, "-p", PORT, *words
        return node.run(*command, env={"REDISCLI_AUTH": PASSWORD}, check=check).stdout.strip()

    @contextlib.contextmanager
    def running_redis():
        flags = "--bind", address, "--port", PORT, "--requirepass", PASSWORD, "--appendonly", "yes"
        with node.popen("redis-server", *flags, "--dir", tmp_path):
            eventually(lambda: redis("ping", check=False) == "PONG")
            yield
            redis("shutdown")

    def dig(name):
        return node.exec("client", namespace, "dig", "+short", name).split()

    secret = "secret", "generic", "redis", "-n", "kube-system"
    node.kubectl("delete", "secret", *secret[2:], "--ignore-not-found")
    node.kubectl("create", *secret, f"--from-literal=REDIS_PASSWORD={PASSWORD}")
    with running_redis():
        redis("sadd", "dns:corp.example", "*.apps.corp.example 300 A 192.0.2.10")
        done = node.up(
            *("--plugin", PROJECT / "examples/plugins/redis_records.py"),
            *("--add", f"redis redis://{address}:{PORT} corp.example"),
            *("--secret-env", "redis"),
        )
        eventually(lambda: dig("web.apps.corp.example") == ["192.0.2.10"], 60)
    assert dig("api.apps.corp.example") == ["192.0.2.10"]
    assert dig("db.corp.example") == []
    with running_redis():
        redis("sadd", "dns:corp.example", "db.corp.example 300 CNAME example.com")
        eventually(lambda: dig("db.corp.example") == ["example.com.", "192.0.2.1"], 60)
    stored = node.kubectl("get", "-n", "kube-system", "configmaps,deployments", "--output=yaml")
    assert PASSWORD not in stored + done.stdout + done.stderr
