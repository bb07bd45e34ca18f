"""System calls that Python 3.11 does not wrap."""

import ctypes
import fcntl
import os
import socket
import struct
import tempfile
from pathlib import Path

UNNAMED = "/proc/self/fd/"
_NEW_MOUNTS, NEW_USERS, NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_DETACH = 2
_PIDFD_OPEN = 434
_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 1
_SET_PARENT_DEATH_SIGNAL = 1


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def unshare(kinds: int) -> None:
    _call("unshare", kinds)


def own_mounts() -> None:
    """What this process mounts from now on stays unseen outside."""
    unshare(_NEW_MOUNTS)
    mount("", "/", flags=_RECURSIVE | _SLAVE)


def join(namespace: int) -> None:
    """Move the calling thread into the namespace that this descriptor names."""
    _call("setns", namespace, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = map(os.fsencode, (source, target, kind))
    _call("mount", *paths, ctypes.c_ulong(flags), options.encode())


def unmount(target: str) -> None:
    _call("umount2", os.fsencode(target), _DETACH)


def unnamed_file(data: bytes) -> Path:
    """A file that only this process and its forks can name."""
    with tempfile.TemporaryFile() as file:
        path = Path(f"{UNNAMED}{os.dup(file.fileno())}")
    path.write_bytes(data)
    return path


def own_pidfd() -> int:
    """It becomes readable when this process ends. Some builds of Python lack os.pidfd_open."""
    return _call("syscall", *map(ctypes.c_long, (_PIDFD_OPEN, os.getpid(), 0)))


def signal_when_parent_ends(number: int) -> None:
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(number))


def bring_up_loopback(second_address: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        address = socket.inet_aton(second_address)
        fcntl.ioctl(
            sock, _SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, address)
        )
