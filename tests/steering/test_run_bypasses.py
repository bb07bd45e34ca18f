"""Under `corepy run`, each way around a rule finds that it holds, or the run fails."""

import pytest

from tests.lab.sandbox import UPSTREAM
from tests.steering.machine import EXAMPLE, WEB_PORT
from tests.support.needs import needs

OVERRIDE = ["--override", "example.com A 127.0.0.2"]
OWN_ETC = """
mount -t tmpfs tmpfs /run
mkdir /run/upper /run/work
mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work overlay /etc
echo "127.0.0.1 localhost" > /etc/hosts
echo "192.0.2.8 example.com down.test listed.test" >> /etc/hosts
"""
OBJECT = """apiVersion: corepy.test/v1
kind: DNSFault
metadata: {name: down}
spec: {name: mail.example.com, rcode: REFUSED}
"""


def test_a_proxy_is_left_out(machine):
    proxy = ["env", f"http_proxy=http://127.0.0.9:{WEB_PORT}", f"ALL_PROXY=127.0.0.9:{WEB_PORT}"]
    curl = ["curl", "-sS", f"http://example.com:{WEB_PORT}"]
    assert machine.call(*proxy, *curl).stdout == "127.0.0.9"
    done = machine.call(*proxy, "corepy", "run", *OVERRIDE, *curl)
    assert done.stdout == "127.0.0.2"
    assert "runs without ALL_PROXY, http_proxy" in done.stderr


@needs("dig")
@pytest.mark.parametrize("network", ["pasta", "slirp4netns", "--offline"])
def test_a_name_server_of_the_programs_own_is_corepy(machine, network):
    script = f"""for server in {UPSTREAM} 127.0.0.53 2001:db8::53; do for way in +notcp +tcp; do
        dig +short +tries=1 $way @$server example.com; dig +tries=1 $way @$server mail.example.com
        done; done"""
    flags, programs = ([network], []) if network == "--offline" else ([], [network])
    run = ["corepy", "run", *flags, "-f", "-", *OVERRIDE, "sh", "-c", script]
    done = machine.call(*machine.only("sh", "dig", *programs), *run, input=OBJECT)
    assert done.stdout.count("127.0.0.2\n") == done.stdout.count("status: REFUSED") == 6, done


def test_the_corefiles_own_upstreams_are_still_reached(machine):
    (machine.home / "local").write_text(
        ". {\n bind 127.0.0.53\n hosts {\n 192.0.2.6 a.local\n }\n}"
    )
    (machine.home / "upstreams").write_text(f"""
        example.com {{\n forward . {UPSTREAM} {{\n force_tcp\n }}\n}}
        local {{\n forward . 127.0.0.53\n}}""")
    script = """corepy -conf local >/dev/null & trap "kill $!" EXIT
        until grep -q 3500007F:0035 /proc/net/udp; do kill -0 $!; sleep 0.05; done
        corepy run -conf upstreams getent ahostsv4 example.com a.local"""
    done = machine.call("sh", "-ec", script, root=True)
    assert {line.split()[0] for line in done.stdout.splitlines()} == {EXAMPLE, "192.0.2.6"}, done


def test_rules_win_over_the_hosts_file(machine):
    script = """for name in example.com down.test listed.test localhost; do
        getent ahostsv4 $name | grep -o '^[0-9.]*' | sort -u; echo ,; done
        corepy override 'listed.test A 127.0.0.3' >/dev/null; getent ahostsv4 listed.test"""
    fault = ["--fault", "name down.test rcode NXDOMAIN"]
    output = machine.run(*OVERRIDE, *fault, "sh", "-c", script, prepare=OWN_ETC)
    found = [part.split()[:1] for part in output.split(",")]
    assert found == [["127.0.0.2"], [], ["192.0.2.8"], ["127.0.0.1"], ["127.0.0.3"]]


def test_the_machines_files_are_replaced_during_the_run(machine):
    # At once the machine's own name server leads to corepy. Then the files come back.
    inner = """echo; read line; getent ahostsv4 mail.example.com | head -1
        until grep -q 127.53.0.1 /etc/resolv.conf && ! grep -q example /etc/hosts; do sleep 0.02
        done; getent ahostsv4 example.com | head -1"""
    outer = """mkfifo /run/go; "$@" 0<>/run/go | { read line
        for file in resolv.conf hosts; do cp /etc/$file /etc/new; mv /etc/new /etc/$file; done
        echo > /run/go; cat; }"""
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    run = ["corepy", "run", *OVERRIDE, "--override", "mail.example.com A 127.0.0.3"]
    command = ["sh", "-c", outer, "-", *nobody, *run, "timeout", "60", "sh", "-c", inner]
    prepare = f"{OWN_ETC}echo nameserver {UPSTREAM} > /etc/resolv.conf"
    done = machine.call(*command, root=True, prepare=prepare)
    found = [line.split()[0] for line in done.stdout.splitlines()]
    assert (found, done.stderr) == (["127.0.0.3", "127.0.0.2"], "")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("rcode", "rcdoe", "did you mean 'rcode'"),
        ("DNSFault", "DnsFault", "DNSFault"),
        ("corepy.test/v1", "corpey.test/v1", "corepy.test/v1"),
        ("{name: down}", "{nmae: down}", "name"),
    ],
)
def test_a_fault_with_a_typo_stops_the_run(machine, right, wrong, message):
    run = ["corepy", "run", "--offline", "-f", "-", "echo", "ran"]
    done = machine.call(*run, input=OBJECT.replace(right, wrong))
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr.splitlines()[-1]
