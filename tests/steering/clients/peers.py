"""peers.py FOLDER NAME: for glibc, musl and Go, print a look-up's first word and its seconds."""

import json
import subprocess
import sys
import time

folder, name = sys.argv[1:]
programs = {
    "glibc": ["getent", "ahosts"],
    "musl": [f"{folder}/musl-lookup"],
    "go": [f"{folder}/go-lookup"],
}


def look_up(program):
    began = time.monotonic()
    words = subprocess.run([*program, name], capture_output=True, text=True).stdout.split()
    return (words or ["error:"])[0], time.monotonic() - began


print(json.dumps({client: look_up(program) for client, program in programs.items()}))
