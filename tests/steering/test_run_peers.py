"""Rules by written name, and the gate, under `corepy run -f`."""

import json

from tests.steering import peers
from tests.support.needs import needs

SHELL = 'while read -r line; do eval "$line" | tr -d "\\n"; echo; done'
SEARCH = "(cat /etc/resolv.conf; echo search corp.test) >$HOME/resolv.conf\n"
SEARCH += "mount --bind $HOME/resolv.conf /etc/resolv.conf"


@needs("go", "musl-gcc")
def test_an_outage_a_failover_and_a_delay_of_a_peer(machine):
    peers.build_clients(machine.home)
    (machine.home / "zk.yaml").write_text(peers.MANIFESTS)
    command = "corepy", "run", "-f", "zk.yaml", "-n", "shop", "--", "sh", "-c", SHELL
    with machine.popen(*command, prepare=SEARCH, stderr=None) as shell:

        def run(*words):
            print(*(f"'{word}'" for word in words), file=shell.stdin, flush=True)
            return shell.stdout.readline()

        assert "cluster.local corp.test" in run("cat", "/etc/resolv.conf")
        peers.drill(
            lambda *words: json.loads(run("corepy", *words, "-n", "shop", "-o", "json")),
            lambda name: run("python3", "peers.py", ".", name),
        )


def test_run_takes_the_gates_flags(machine):
    gate = "corepy", "run", "--offline", "--fail-on=outside", "--override=mock.example A 127.0.0.1"
    script = "--", "sh", "-c", "getent hosts mock.example api.example.com >/dev/null; exit $0"
    done = machine.call(*gate, *script, "0")
    assert (done.returncode, done.stdout) == (1, "")
    assert "\noutside: 127.0.0.1 looked up api.example.com once: NXDOMAIN\nThe gate " in done.stderr
    done = machine.call(*gate, "--allow=*.example.com", "-o", "json", *script, "3")
    assert (done.returncode, json.loads(done.stdout)["gate"]["passed"]) == (3, True)
