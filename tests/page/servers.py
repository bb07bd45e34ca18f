"""Real servers with pods on loopback, their look-ups, and `corepy ui` as a process."""

import json
import subprocess
from contextlib import contextmanager

import yaml

from corepy_commands.report.resolv_conf import ResolvConf
from tests.lab import objects
from tests.support.server import COREPY, Process

WEB, CART = "127.0.8.1", "127.0.8.2"
HOSTILE = "</script><img src=x onerror=alert(1)>"
COREFILE = """. {
    bind 127.0.0.1
    control CONTROL
    kubernetes cluster.local {
        manifests app.yaml
    }
    forward . 127.0.0.1:%d
}"""
INTERNET = """. {
    bind 127.0.0.1
    template IN A example.com {
        answer "{{ .Name }} 5 IN A 192.0.2.1"
    }
    template ANY ANY {
        rcode NXDOMAIN
    }
}"""
CROWD = [(f"team-{i % 30}", f"app-{i}", f"127.1.{i // 250}.{i % 250 + 1}") for i in range(500)]


def manifests():
    cart = objects.pod("shop/cart", CART)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": HOSTILE, "controller": True}
    cart["metadata"]["ownerReferences"] = [owner]
    return [
        objects.pod("shop/web", WEB),
        cart,
        objects.service("shop/stub", "10.96.0.7", "http:80"),
        objects.service("shop/orders", "10.96.0.8", "http:80"),
        *(objects.pod(f"{home}/{name}", address) for home, name, address in CROWD),
        *(
            objects.service(f"team-{i % 30}/api-{i // 30}", f"10.96.1.{i + 1}", "http:80")
            for i in range(120)
        ),
    ]


@contextmanager
def running(folder, corefile):
    server = Process(folder, corefile)
    try:
        server.wait_until_listening()
        yield server
    finally:
        server.stop()


@contextmanager
def cluster(folder):
    (folder / "app.yaml").write_text(yaml.safe_dump_all(manifests()))
    with running(folder, INTERNET) as internet, running(folder, COREFILE % internet.port) as server:
        server.text = COREFILE % internet.port
        yield server


def look_up(server, name, source=WEB, namespace="shop"):
    """Walk the search path, and give the last reply."""
    search = ResolvConf.read().for_pod(namespace, "cluster.local.").search
    for step in [name] if name.endswith(".") else [*(f"{name}.{x}" for x in search), name]:
        if (reply := server.ask(step, source=source, timeout=30)).rcode().name != "NXDOMAIN":
            break
    return reply


def flags(*servers):
    addresses = [f"--address=127.0.0.1:{server.ports['CONTROL']}" for server in servers]
    return [*addresses, "-conf", servers[0].corefile]


@contextmanager
def ui(*arguments):
    """Gives the page's address."""
    command = [*COREPY, "ui", "--no-browser", "-o", "json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
    assert process.returncode == 0
