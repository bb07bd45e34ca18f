"""Runs in namespaces of its own. Prints what glibc and musl make of each effect, as JSON."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corepy.testing import ControlClient
from tests.lab import sandbox

EFFECTS = {
    "plain": {"delay": "1ms"},
    "servfail": {"rcode": "SERVFAIL"},
    "refused": {"rcode": "REFUSED"},
    "nxdomain": {"rcode": "NXDOMAIN"},
    "nodata": {"rcode": "NOERROR"},
    "drop": {"drop": True},
    "truncate": {"truncate": True},
    "slow": {"delay": "300ms"},
    "too-slow": {"delay": "1m"},
}
LOOKUP = r"""
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
int main(int count, char **words) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(words[1], NULL, &hints, &found);
    if (error) puts(error == EAI_AGAIN ? "try again" : "not found");
    else puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
}
"""


def main(work):
    (work / "lookup.c").write_text(LOOKUP)
    sandbox.shell(f"gcc {work}/lookup.c -o {work}/glibc")
    sandbox.shell(f"musl-gcc -static {work}/lookup.c -o {work}/musl")
    (work / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:3 attempts:1\n")
    cases = {f"{libc}.{effect}.test.": libc for libc in ("glibc", "musl") for effect in EFFECTS}
    hosts = "".join(f"192.0.2.1 {name}\n" for name in cases)
    (work / "Corefile").write_text(f". {{\n control\n hosts {{\n{hosts}}}\n}}")
    command = [sys.executable, "-m", "corepy", "-conf", str(work / "Corefile")]
    with sandbox.running(command, work / "log"), ThreadPoolExecutor(len(cases)) as pool:
        sandbox.wait_for(lambda: sandbox.accepts("127.0.0.1"), "corepy")
        client = ControlClient()
        for effect, fault in EFFECTS.items():
            client.fault(f"*.{effect}.test", **fault)

        def look_up(name):
            result = subprocess.check_output([work / cases[name], name], text=True).strip()
            queries = client.queries(name, "A")
            return {
                "result": result,
                "transports": [query.transport for query in queries],
                "waited": any(query.duration > 0.29 for query in queries),
            }

        print(json.dumps(dict(zip(cases, pool.map(look_up, cases), strict=True))))


if __name__ == "__main__":
    with sandbox.pod() as folder:
        main(Path(folder))
