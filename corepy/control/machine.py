"""What on this machine would answer a look-up in a rule's place: proxies, and the hosts file."""

import os
import re
from contextlib import suppress
from pathlib import Path

HOSTS = Path("/etc/hosts")
_PROXY = re.compile(r"(npm_config_)?((https?|all|ftp|grpc|wss?|socks)_proxy)|npm_config_proxy")


def take_proxies() -> dict[str, str]:
    """Remove the variables that name a proxy, which would look names up by itself."""
    names = [name for name, value in os.environ.items() if value and _PROXY.fullmatch(name.lower())]
    return {name: os.environ.pop(name) for name in sorted(names)}


def hosts_lines() -> list[list[str]]:
    """Each has an address and its names, in lower case."""
    with suppress(OSError):
        lines = HOSTS.read_text("utf-8-sig", errors="replace").lower().splitlines()
        return [words for line in lines if len(words := line.partition("#")[0].split()) > 1]
    return []
