"""What the command reaches, and what cannot get around corepy."""

import pytest

LOOKUP = ["--override", "example.com A 192.0.2.9", "--", "getent", "ahostsv4", "example.com"]
ECHO_SERVERS = """
import socket, sys, threading
tcp = socket.create_server(("::1", 0), family=socket.AF_INET6)
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 0))
print(tcp.getsockname()[1], udp.getsockname()[1], flush=True)
udp.sendto(*udp.recvfrom(100))
link = tcp.accept()[0]
link.sendall(b"%d" % len(link.makefile("rb").read()))
link.close()
print(len(tcp.accept()[0].makefile("rb").read()))
"""
ECHO_CLIENT = """
import os, socket, time
print(flush=True)
tcp, udp = map(int, input().split())
while f":{udp:04X} " not in open("/proc/net/udp").read():
    time.sleep(0.02)
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.sendto(b"datagram", ("127.0.0.1", udp))
print(sock.recv(100).decode())
link = socket.create_connection(("::1", tcp))
link.sendall(bytes(5_000_000))
link.shutdown(socket.SHUT_WR)
print(link.recv(100).decode(), flush=True)
socket.create_connection(("::1", tcp)).sendall(bytes(1_000_000))
os._exit(0)
"""
# A stand-in for nscd that notes each caller, and a machine laid out as for systemd-resolved.
NSCD = """
import socket, subprocess, sys
nscd = socket.create_server("/run/nscd/socket", family=socket.AF_UNIX)
nscd.setblocking(False)
subprocess.run(sys.argv[1:])
try:
    print("nscd was asked" if nscd.accept() else "")
except BlockingIOError:
    pass
"""
RESOLVED = """
mount -t tmpfs tmpfs /run
mkdir -p /run/upper /run/work /run/systemd/resolve
mkdir -m 777 /run/nscd
cp /etc/resolv.conf /run/systemd/resolve/stub-resolv.conf
touch /run/systemd/resolve/io.systemd.Resolve
mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work overlay /etc
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
sed -i 's/^hosts:.*/hosts: files [NOTFOUND=return] resolve dns/' /etc/nsswitch.conf
"""


@pytest.mark.parametrize("root", [False, True], ids=["nobody", "root"])
@pytest.mark.parametrize("program", ["pasta", "slirp4netns"])
def test_the_network_loopback_and_the_machines_resolver_are_reached(machine, program, root):
    curl = ["curl", "-sS", "-w", " ", "http://example.com", "http://127.0.0.1:8080"]
    done = machine.call(*machine.only(program, "curl"), "corepy", "run", "--", *curl, root=root)
    assert (done.stdout, done.stderr) == ("192.0.2.1 127.0.0.1 ", "")


def test_services_that_start_later_are_reached_and_get_the_last_bytes(machine):
    with machine.popen("corepy", "run", "python", "-c", ECHO_CLIENT) as client:
        assert client.stdout.readline() == "\n"
        with machine.popen("timeout", "60", "python", "-c", ECHO_SERVERS) as servers:
            output = client.communicate(servers.stdout.readline(), timeout=60)
            assert output == ("datagram\n5000000\n", "")
            assert servers.stdout.read() == "1000000\n"


def test_offline_needs_no_program_and_has_no_way_out(machine):
    script = """for to in example.com 192.0.2.1 127.0.0.1:8080; do curl -s $to; echo $?; done
        getent ahostsv4 a.test"""
    run = ["corepy", "run", "--offline", "--override", "a.test A 192.0.2.5", "sh", "-c", script]
    done = machine.call(*machine.only("sh", "curl", "getent"), *run)
    assert done.stdout.split()[:4] == ["6", "7", "7", "192.0.2.5"]


def test_several_at_once_and_one_inside_another_change_nothing_outside(machine):
    script = "echo; read line; getent ahostsv4 example.com"
    runs = [
        machine.popen("corepy", "run", "--override", f"example.com A {address}", *inner, script)
        for address, inner in [
            ("192.0.2.7", ["sh", "-c"]),
            ("192.0.2.8", ["corepy", "run", "sh", "-c"]),
        ]
    ]
    assert [run.stdout.readline() for run in runs] == ["\n", "\n"]
    assert machine.call("getent", "ahostsv4", "example.com").stdout.split()[0] == "192.0.2.1"
    assert [run.communicate("\n")[0].split()[0] for run in runs] == ["192.0.2.7", "192.0.2.8"]


def test_nscd_and_systemd_resolved_are_not_asked(machine):
    def output(*command):
        return machine.call("python", "-c", NSCD, *command, prepare=RESOLVED).stdout

    assert output("timeout", "1", *LOOKUP[3:]) == "nscd was asked\n"
    script = "getent ahostsv4 example.com | head -1; ls -A /run/nscd /run/systemd/resolve"
    words = output("corepy", "run", *LOOKUP[:3], "sh", "-c", script).split()
    assert words[0] == "192.0.2.9"
    assert words[3:] == ["/run/nscd:", "/run/systemd/resolve:", "resolv.conf", "stub-resolv.conf"]


def test_a_resolv_conf_that_links_to_nothing(machine):
    prepare = RESOLVED + "rm -r /run/systemd"
    assert machine.run(*LOOKUP, prepare=prepare).split()[0] == "192.0.2.9"


def test_a_machine_that_is_off_the_network(machine):
    script = 'ip link set lo up; exec "$@"'
    command = ["unshare", "-n", "sh", "-c", script, "-", *machine.only("pasta", "getent")]
    done = machine.call(*command, "corepy", "run", *LOOKUP, root=True)
    assert (done.stdout.split()[:1], done.stderr) == (["192.0.2.9"], "")


def test_what_is_missing_is_named(machine):
    done = machine.call(*machine.only(), "corepy", "run", "true")
    assert done.returncode == 125
    assert "install the package passt or slirp4netns, or add --offline" in done.stderr
    done = machine.call("corepy", "run", "true", prepare="mount -t tmpfs tmpfs /dev/net")
    assert done.returncode == 125
    assert "need /dev/net/tun, which this user cannot open" in done.stderr


@pytest.mark.parametrize(
    ("apparmor", "fix"),
    [
        (0, "sudo sysctl -w user.max_user_namespaces=15000"),
        (1, "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"),
    ],
)
def test_forbidden_user_namespaces_come_with_the_fix(machine, apparmor, fix):
    # The limit is real, and holds only inside this user namespace. AppArmor's switch is a copy.
    script = f"""echo 0 > /proc/sys/user/max_user_namespaces
        mount -t tmpfs tmpfs /proc/sys/kernel
        echo {apparmor} > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
        exec setpriv --bounding-set=-all corepy run echo ran"""
    done = machine.call("unshare", "-rm", "sh", "-ec", script)
    assert (done.returncode, done.stdout) == (125, "")
    assert fix in done.stderr
