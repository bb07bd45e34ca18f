"""Entering namespaces of one's own, and what to do where that is forbidden."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from ...errors import CommandError
from . import linux

SERVER_ADDRESS = "127.53.0.1"
"""Not 127.0.0.1 or 127.0.0.53, whose port 53 may be a service of the machine's."""
OWN_PREFIX = "127.53.0."

_SWITCHES = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
    ("user.max_net_namespaces", "0", "15000"),
    ("user.max_mnt_namespaces", "0", "15000"),
)


def enter_network() -> None:
    """Move this process to a network that has only loopback. It keeps its user and group."""
    fix = _fix()  # The limits read differently from inside.
    try:
        try:
            # Root needs no user namespace, and in one would lose its rights to others' files.
            linux.unshare(linux.NEW_NETWORK)
        except PermissionError:
            _enter_users()
            linux.unshare(linux.NEW_NETWORK)
        # With no address but 127.0.0.1, glibc's AI_ADDRCONFIG finds that there is no IPv4.
        linux.bring_up_loopback(SERVER_ADDRESS)
    except OSError as error:
        cause = f"this system forbids the user namespace that it needs ({error.strerror})"
        raise CommandError(f"{cause}; {fix}") from None


def _enter_users() -> None:
    user, group = os.geteuid(), os.getegid()
    linux.unshare(linux.NEW_USERS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _fix() -> str:
    for name, forbidding, allowing in _SWITCHES:
        with suppress(OSError):
            if Path("/proc/sys", *name.split(".")).read_text().strip() == forbidding:
                fix = f"allow it with: sudo sysctl -w {name}={allowing}"
                if "apparmor" in name:
                    python = os.path.realpath(sys.executable)
                    return f"AppArmor restricts it: give {python} a profile with `userns,` or {fix}"
                return fix
    return (
        "in a container, start that with --security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined; elsewhere, run it as root"
    )
