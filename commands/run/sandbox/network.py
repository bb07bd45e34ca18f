"""The way from the command's network to the machine's: pasta or slirp4netns, and the relay."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import uvloop

from ...errors import CommandError
from . import linux
from .helper import Link
from .loopback import mirror_loopback

START_SECONDS = 20
_TUN = "/dev/net/tun"
_MOUNTED = Path("/dev/shm/network")
_WITHOUT = "or add --offline, which has no network"


def find_programs() -> list[str]:
    programs = [name for name in ("pasta", "slirp4netns") if shutil.which(name)]
    if not programs:
        cause = (
            "the command needs pasta or slirp4netns to reach the network, and neither is on PATH"
        )
        raise CommandError(f"{cause}; install the package passt or slirp4netns, {_WITHOUT}")
    return programs


def connect(link: Link, pid: int, programs: list[str], resolvers: Mapping[str, str]) -> None:
    """In a helper that stays in the machine's network: serve that of the process `pid`."""
    if not link.wait_for_go():
        return
    own_users = not Path(f"/proc/{pid}/ns/user").samefile("/proc/self/ns/user")
    users, network = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net"))
    with ExitStack() as running:
        failures = []
        for program in programs:
            try:
                running.enter_context(_routing(_command(program, pid, own_users), pid))
                break
            except (CommandError, OSError) as error:
                failures.append(str(error))
        else:
            # pasta refuses a machine that is off the network, where loopback is all there is.
            if _has_default_route(os.getpid()):
                raise CommandError(_why_not(failures))
        if own_users:
            linux.join(users)
        uvloop.run(mirror_loopback(link, network, resolvers))


def _command(program: str, pid: int, own_users: bool) -> list[str]:
    if program == "slirp4netns":
        return [program, "--configure", "--mtu=65520", "--disable-host-loopback", str(pid), "tap0"]
    # Left to itself, pasta would publish the command's ports on all of the machine's addresses.
    no_ports = [word for flag in ("-t", "-u", "-T", "-U") for word in (flag, "none")]
    who = ["--runas", "0"] if os.geteuid() == 0 else []
    where = [str(pid)] if own_users else ["--netns-only", "--netns", _mounted_network(pid)]
    options = ["--foreground", "--quiet", "--stderr", "--config-net", "--no-map-gw"]
    return [program, *options, "--no-netns-quit", *no_ports, *who, *where]


def _mounted_network(pid: int) -> str:
    """pasta gives up root's rights first, and may then no longer look into root's processes."""
    linux.own_mounts()
    linux.mount("tmpfs", str(_MOUNTED.parent), "tmpfs")
    _MOUNTED.touch()
    linux.mount(f"/proc/{pid}/ns/net", str(_MOUNTED), flags=linux.BIND)
    return str(_MOUNTED)


@contextmanager
def _routing(command: list[str], pid: int) -> Iterator[None]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        except OSError as error:
            raise CommandError(f"{command[0]}: {error.strerror}") from None
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _has_default_route(pid):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = [line.strip() for line in log if line.strip() and "syslog" not in line]
                    raise CommandError(f"{command[0]}: {' '.join(said[:3]) or 'it did not start'}")
                time.sleep(0.005)
            yield
        finally:
            process.kill()
            process.wait()


def _has_default_route(pid: int) -> bool:
    """Of IPv4, or else of IPv6."""
    for table, destination, mask, device in (("route", 1, 7, 0), ("ipv6_route", 0, 1, 9)):
        path = Path(f"/proc/{pid}/net/{table}")
        for route in map(str.split, path.read_text().splitlines() if path.exists() else []):
            if not (route[destination] + route[mask]).strip("0") and route[device] != "lo":
                return True
    return False


def _why_not(failures: list[str]) -> str:
    if not os.access(_TUN, os.R_OK | os.W_OK):
        fix = f"give it the usual mode 0666 (in a container: --device {_TUN})"
        return f"pasta and slirp4netns need {_TUN}, which this user cannot open; {fix}, {_WITHOUT}"
    cause = f"cannot connect the command to the network ({'; '.join(failures)})"
    return f"{cause}; fix that, {_WITHOUT}"
