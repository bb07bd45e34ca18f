"""What `corepy records` and `corepy explain` say of ingress hosts, DNSRecords and DNSFaults."""

import subprocess

from tests.lab.objects import service
from tests.support.dns_objects import dns_fault, dns_record, ingress, write_manifests
from tests.support.server import COREPY

COREFILE = """. {
    control {
        objects
    }
    ingress
    kubernetes cluster.local {
        manifests cluster.yaml
    }
}"""


def test_records_and_explain_know_the_names_and_the_objects(tmp_path):
    write_manifests(
        tmp_path,
        service("edge/nginx", "10.96.0.80", "http:80", {"app": "ingress-nginx"}),
        ingress("shop/web", "web.test", "*.one.test"),
        ingress("shop/lost", "lost.test", class_name="acme"),
        dns_record("shop/pay", "pay.test A 10.0.0.1"),
        dns_fault("shop/down", name="down.test", rcode="SERVFAIL"),
    )
    (tmp_path / "Corefile").write_text(COREFILE)

    def output(words):
        command = [*COREPY, *words.split(), "-conf", "Corefile"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return " ".join((done.stdout + done.stderr).split())

    records = output("records")
    assert all(f"{name}. 5 IN A 10.96.0.80" in records for name in ("web.test", "*.one.test"))
    for name, words in {
        "web.test": "Ingress shop/web has this host, so it resolves to Service edge/nginx",
        "lost.test": "add `service NAMESPACE/NAME acme`",
        "pay.test": "DNSRecord shop/pay answers it",
        "down.test": "DNSFault shop/down answers it with SERVFAIL",
    }.items():
        assert words in output(f"explain {name} -n shop")
