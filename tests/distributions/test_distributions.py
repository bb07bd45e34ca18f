"""Corefiles of the shapes that distributions ship, and the edits that people make to them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import LAB, require
from tests.support.server import COREPY

HERE = Path(__file__).parent
WEB = "10.96.1.10"

# A question's expected reply is its response code, then the last word of each answer record.
EVERYWHERE = {
    "web.shop.svc.cluster.local. A": f"NOERROR {WEB}",
    "web.shop.svc.cluster.local. A tcp": f"NOERROR {WEB}",
    "missing.shop.svc.cluster.local. A": "NXDOMAIN",
    "10-244-1-9.shop.pod.cluster.local. A": "NOERROR 10.244.1.9",
    "10.1.96.10.in-addr.arpa. PTR": "NOERROR web.shop.svc.cluster.local.",
    "1.2.0.192.in-addr.arpa. PTR": "NOERROR example.com.",
    "example.com. A": "NOERROR 192.0.2.1",
}
CUSTOM = {"registry.test. A": "NOERROR 10.9.0.1", "db.stub.test. A": "NOERROR 10.9.0.2"}
SHIPPED = {
    "aks": CUSTOM
    | {"a.b.c.d.internal.cloudapp.net. A": "NXDOMAIN", "x.reddog.microsoft.com. A": "NXDOMAIN"},
    "eks": {},
    "helm": {},
    "k0s": {},
    "k3s": CUSTOM | {"node-1. A": "NOERROR 172.18.0.2"},
    "microk8s": {},
    "minikube": {"host.minikube.internal. A": "NOERROR 192.168.49.1"},
    "openshift": {
        "db.corp.test. A": "NOERROR 192.0.2.100",
        "hostname.bind. TXT class=CH": f'NOERROR "{os.uname().nodename}"',
    },
    "rke2": {},
    "talos": {},
}

FORWARD = "forward . /etc/resolv.conf"
END = "loadbalance\n}"
# Each edit replaces a piece of the Helm chart's Corefile.
EDITS = {
    "hosts": (
        FORWARD,
        f"hosts {{\n10.9.0.3 git.test *.apps.test\nfallthrough\n}}\n{FORWARD}",
        {"git.test. A": "NOERROR 10.9.0.3", "x.apps.test. A": "NOERROR 10.9.0.3"},
    ),
    "rewrite-name": (
        FORWARD,
        f"rewrite name login.test web.shop.svc.cluster.local\n{FORWARD}",
        {"login.test. A": f"NOERROR {WEB}"},
    ),
    "rewrite-regex": (
        FORWARD,
        "rewrite stop {\nname regex (.*)\\.shop\\.test {1}.shop.svc.cluster.local\n"
        f"answer name (.*)\\.shop\\.svc\\.cluster\\.local {{1}}.shop.test\n}}\n{FORWARD}",
        {"web.shop.test. A": f"NOERROR {WEB}"},
    ),
    "other-upstream": (
        FORWARD,
        "forward . 127.0.0.1:5399 10.244.0.53 {\npolicy sequential\nforce_tcp\n}",
        {},
    ),
    "stub-domain": (
        END,
        f"{END}\ncorp.test:53 {{\nerrors\ncache 30\nforward . 10.244.0.53\n}}",
        {"db.corp.test. A": "NOERROR 192.0.2.100"},
    ),
    "no-aaaa": (
        FORWARD,
        f"template ANY AAAA {{\nrcode NOERROR\n}}\n{FORWARD}",
        {"example.com. AAAA": "NOERROR"},
    ),
    "wildcard": (
        FORWARD,
        'template IN A apps.test {\nmatch .*\\.apps\\.test\nanswer "{{ .Name }} 60 IN A 10.9.0.4"'
        f"\nfallthrough\n}}\n{FORWARD}",
        {"a.b.apps.test. A": "NOERROR 10.9.0.4"},
    ),
    "zone-file": (
        END,
        f"{END}\nlab.test:53 {{\nfile db.lab\n}}",
        {"shop.lab.test. A": f"NOERROR web.shop.svc.cluster.local. {WEB}"},
    ),
}
EXPECTED = {name: EVERYWHERE | own for name, own in SHIPPED.items()}
EXPECTED |= {name: EVERYWHERE | own for name, (_, _, own) in EDITS.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(HERE / "corefiles", tmp_path_factory.mktemp("shipped") / "coredns")
    for name, (old, new, _) in EDITS.items():
        text = (folder / "helm").read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
    zone = "@ 60 SOA ns admin 1 2h 1h 2w 5m\nshop CNAME web.shop.svc.cluster.local.\n"
    (folder / "db.lab").write_text(zone)
    return folder


@pytest.fixture(scope="module")
def outcomes(folder):
    require(*LAB)
    plan = {
        str(folder / name): {"port": 5353 if name == "openshift" else 53, "questions": [*asked]}
        for name, asked in EXPECTED.items()
    }
    (path := folder.parent / "plan.json").write_text(json.dumps(plan))
    imports = os.pathsep.join(map(str, (HERE.parent / "lab", HERE.parents[1])))
    command = [sys.executable, HERE / "in_lab.py", path]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": imports})
    return {Path(path).name: outcome for path, outcome in json.loads(output).items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_check_accepts_it_without_a_warning(folder, name):
    command = [*COREPY, "check", "-conf", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout.endswith(f"{name} is valid\n"), done.stdout + done.stderr


@pytest.mark.parametrize("name", EXPECTED)
def test_it_starts_and_answers_in_the_lab(outcomes, name):
    def brief(reply):
        answers = (line.split()[-1] for line in reply if line.startswith("answer"))
        return " ".join([reply[0].split()[0], *answers])

    outcome = outcomes[name]
    replies = {question: brief(reply) for question, reply in outcome["replies"].items()}
    assert replies == EXPECTED[name], outcome["log"]
    assert outcome["probes"] == [200, 200, 200]
    assert "[ERROR]" not in outcome["log"]
