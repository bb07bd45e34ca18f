#!/usr/bin/env python3
"""Ask ten million distinct names under kubeadm's Corefile, and print the memory after each million.

Half are cluster names and half are forwarded. A tenth are asked three times, so that the replay
table fills up too. Meanwhile /health is probed, and its slowest answer is printed.
"""

import argparse
import http.client
import re
import subprocess
import time

import rig

STEP = 1_000_000
SUFFIXES = ("ns1.svc.cluster.local", "example.com")


def probe_health() -> float:
    began = time.monotonic()
    link = http.client.HTTPConnection("127.0.0.1", 8080, timeout=10)
    link.request("GET", "/health")
    assert link.getresponse().status == 200
    link.close()
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="corepy")
    parser.add_argument("--millions", type=int, default=10)
    args = parser.parse_args()
    with rig.set_up(seconds=0, seed=0) as bench:
        bench.grow(1000)
        names = bench.work / "soak.txt"
        with bench.running(args.server) as (pid, _):
            for million in range(args.millions):
                with names.open("w") as file:
                    for n in range(million * STEP, (million + 1) * STEP):
                        file.write(f"n{n}.{SUFFIXES[n % 2]} A\n" * (3 if n % 20 < 2 else 1))
                load = f"dnsperf -s 127.0.0.1 -d {names} -n 1 -c 20 -q 900 -t 2"
                with subprocess.Popen(load.split(), stdout=subprocess.PIPE, text=True) as flood:
                    slowest = 0.0
                    while flood.poll() is None:
                        slowest = max(slowest, probe_health())
                        time.sleep(0.1)
                    lost = re.findall(r"Queries lost:\s+(\d+)", flood.stdout.read())[0]
                peak = rig.usage(pid)[1]
                print(
                    f"{million + 1} million: peak {peak:.1f} MiB, {lost} lost, "
                    f"slowest /health {1000 * slowest:.0f} ms",
                    flush=True,
                )


if __name__ == "__main__":
    main()
