"""The image's `corepy` command. The Dockerfile gives it an interpreter with a file capability.

A user other than root gets NET_BIND_SERVICE only from the program's file. But such a program runs
in secure mode, where OpenSSL ignores SSL_CERT_FILE. So this makes the capability ambient, which
outlives an exec, and starts the server with the ordinary interpreter.
"""

import ctypes
import os
import sys

SERVER = "/opt/corepy/libexec/corepy"
NET_BIND_SERVICE = 10
CAPABILITY_VERSION_3, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 0x20080522, 47, 2


def pass_on_capability() -> None:
    """If the container has dropped it, these calls fail, and binding a low port will say so."""
    libc = ctypes.CDLL(None)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    libc.capget(header, sets)
    sets[2] |= 1 << NET_BIND_SERVICE
    libc.capset(header, sets)
    libc.prctl(PR_CAP_AMBIENT, *map(ctypes.c_ulong, (PR_CAP_AMBIENT_RAISE, NET_BIND_SERVICE, 0, 0)))


if __name__ == "__main__":
    pass_on_capability()
    os.execv(SERVER, [SERVER, *sys.argv[1:]])
