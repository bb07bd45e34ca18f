"""`explain` names the object that has a host, and says why it is not answered."""

import pytest

from tests.lab.objects import service
from tests.plugins.ingress.objects import NGINX, pod
from tests.support.diagnosis import corefile, explain, save
from tests.support.dns_objects import ingress, virtual_service
from tests.support.upstream import Upstream

HELLO = ingress("default/hello", "hello.test", "git.acme", class_name="nginx")
CLAIM = (
    "Ingress default/hello has this host, and ingress would answer with Service edge/nginx, but "
)


@pytest.mark.parametrize(
    ("plugins", "more", "why"),
    [
        ("", "", "has no ingress directive"),
        ("ingress", "test:53 {\nforward . 127.0.0.1:9\n}", "the server block test:53 takes"),
        ("ingress other.test", "", "not in the zones of ingress"),
        ("ingress\ntemplate ANY ANY test {\nrcode NXDOMAIN\n}", "", "template answers before"),
        ("ingress\nrewrite name hello.test bye.test", "", "rewritten to bye.test"),
    ],
)
def test_a_host_that_ingress_never_gets(tmp_path, plugins, more, why):
    flags = corefile(tmp_path, plugins=plugins)
    flags[1].write_text(flags[1].read_text() + more)
    cause = explain("hello.test", "-f", save(tmp_path, NGINX, HELLO), *flags)["causes"][-1]
    assert cause["code"] == "dev-name-not-served"
    assert cause["message"].startswith(CLAIM) and why in cause["message"]


def test_only_a_valid_claim_is_a_cause(tmp_path):
    files = "-f", save(tmp_path, NGINX, HELLO, virtual_service("default/mesh", "mesh.test"))
    assert explain("git.acme", *files)["codes"] == ["leaves-cluster", "dev-name-not-served"]
    assert explain("other.test", *files)["codes"] == ["leaves-cluster"]
    report = explain("mesh.test", *files)
    assert report["codes"] == ["leaves-cluster"]
    assert "VirtualService default/mesh has this host" in report["notes"][-1]


def test_a_cluster_that_still_runs_coredns(private_cluster):
    api, flags = private_cluster.api, ("--kubeconfig", private_cluster.admin_kubeconfig)
    api.create(service("default/nginx", "10.96.0.80", "http:80", {"app": "ingress-nginx"}))
    api.call("POST", "/apis/networking.k8s.io/v1/namespaces/default/ingresses", HELLO)
    spec = {"nodeName": "kind-worker", "containers": [{"name": "a", "image": "a"}]}
    api.create(pod("default/a", "10.244.0.1", **spec))
    assert explain("hello.test", *flags)["codes"] == ["leaves-cluster", "dev-name-not-served"]
    assert explain("kind-worker", *flags)["codes"] == ["leaves-cluster"]
    assert explain("kind-wroker", *flags)["codes"] == ["no-such-service"]


def test_the_object_is_named_when_a_running_server_answers_from_its_cache(serve, tmp_path):
    save(tmp_path, NGINX, HELLO)
    cluster = "kubernetes cluster.local {\nmanifests app.yaml\n}"
    text = ". {\n%s\ncache\ningress {\nttl 300\n}\n" + cluster + "\n}"
    (tmp_path / "seen").write_text(text % "")
    server = serve(text % "bind 127.0.0.1\ncontrol CONTROL")
    server.ask("hello.test")
    address = f"127.0.0.1:{server.ports['CONTROL']}"
    report = explain("hello.test.", "--address", address, "-conf", tmp_path / "seen")
    assert report["steps"][0]["trace"]["answered_by"] == "cache"
    assert "Ingress default/hello has this host" in report["notes"][0]


def test_a_traced_name_whose_ingress_has_no_controller_is_not_called_misspelled(serve, tmp_path):
    save(tmp_path, HELLO)
    upstream = Upstream(lambda asked: asked.reply(rcode="NXDOMAIN"))
    cluster = "kubernetes cluster.local {\nmanifests app.yaml\n}"
    try:
        server = serve(
            f". {{\nbind 127.0.0.1\ncontrol CONTROL\ningress\n{cluster}\nforward . {upstream}\n}}"
        )
        address = f"127.0.0.1:{server.ports['CONTROL']}"
        [cause] = explain("hello.test.", "--address", address)["causes"]
    finally:
        upstream.stop()
    assert "Ingress default/hello has this host" in cause["message"]
    assert "correct the name" not in cause["fix"]
