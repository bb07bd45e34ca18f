"""test_image.py runs this in the lab's namespaces: in_lab.py CHECK ROOT CONFIG."""

import json
import sys
from pathlib import Path

from tests.image.building import Image
from tests.image.container import running_container
from tests.install.distributions import kubeadm, pod_of
from tests.install.site import HELLO
from tests.lab import sandbox

NET_BIND_SERVICE = 1 << 10
COUNT_CERTIFICATES = """import ssl
print("trusted:", ssl.create_default_context().cert_store_stats()["x509"], "certificates")
"""
LIST_WHAT_UP_SHIPS = """import io, zipfile
from corepy_commands.deploy.delivery import own, wheels
print(zipfile.ZipFile(io.BytesIO(own.server_wheel())).namelist(), wheels.LOCK.read_text())
"""


def addresses(name):
    return [record.to_text() for rrset in sandbox.lookup(name).answer for record in rrset]


def stock(image, api, objects, work):
    """kubeadm's Deployment and Corefile, with only the image changed."""
    with running_container(image, api, objects["Deployment"], work / "pod") as container:
        assert addresses("kubernetes.default.svc.cluster.local") == ["10.96.0.1"]
        assert addresses("example.com") == ["192.0.2.1"]
        status = container.call("exec", "cat", "/proc/1/status")
        fields = dict(line.split(":\t", 1) for line in status.splitlines())
        assert fields["Uid"].split() == ["65532"] * 4
        assert int(fields["CapEff"], 16) == int(fields["CapBnd"], 16) == NET_BIND_SERVICE
        assert fields["NoNewPrivs"] == "1"
        assert "corepy" in container.call("exec", "coredns", "-version").lower()
        assert container.call("exec", "/coredns", "-version")
        # An installed package, with no checkout near it, has all that `up` ships.
        shipped = container.call("exec", "python3", "-c", LIST_WHAT_UP_SHIPS)
        assert all(part in shipped for part in ("corepy/cli.py", "corepy_plugins/", "uvloop=="))
        stats = json.loads(container.call("events --stats"))["data"]
        assert stats["memory"]["usage"]["limit"] == 170 << 20
        print("peak memory:", fields["VmHWM"].strip())
        assert container.stop() == 0
        assert "lameduck" in container.log
        assert "[ERROR]" not in container.log


def extended(image, api, objects, work):
    """With a plugin that needs a package from the image."""
    corefile = objects["ConfigMap"]["data"]["Corefile"]
    lines = "ready\n    python hello.py\n    hello 192.0.2.7"
    plugin = COUNT_CERTIFICATES + "import iniconfig\n" + HELLO.read_text()
    data = {"Corefile": corefile.replace("ready", lines), "hello.py": plugin}
    api.patch(objects["ConfigMap"], {"data": data})
    del pod_of(objects["Deployment"])["volumes"][0]["configMap"]["items"]
    with running_container(image, api, objects["Deployment"], work / "pod") as container:
        given = (sandbox.ACCOUNT / "ca.crt").read_text().count("BEGIN")  # as SSL_CERT_FILE
        assert f"trusted: {given} certificates" in container.log
        assert addresses("hello.test") == ["192.0.2.7"]


def main(check, root, config):
    with sandbox.pod() as work, sandbox.upstream(work), sandbox.cluster(work) as api:
        objects = kubeadm()
        api.create(objects["ConfigMap"])
        api.create(objects["Deployment"])
        image = Image(Path(root), json.loads(config))
        {"stock": stock, "extended": extended}[check](image, api, objects, work)


if __name__ == "__main__":
    main(*sys.argv[1:])
