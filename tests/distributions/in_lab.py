"""Start each Corefile in the lab, ask its questions, and print the replies and the log as JSON.

The one argument is a JSON file: {Corefile's path: {"port": PORT, "questions": [...]}}.
"""

import contextlib
import json
import sys
from pathlib import Path

import conformance
import sandbox
import yaml

from tests.support.server import http_get

CLUSTER = Path(sandbox.__file__).parent / "scenarios/cluster.yaml"
PROBES = {"ready": 8181, "health": 8080, "metrics": 9153}


def status(probe):
    return http_get(PROBES[probe], f"/{probe}")[0]


def run(corefile, log, port, questions):
    def ask(question):
        return conformance.ask(f"{question} port={port}")

    def settled():
        if server.poll() is not None:
            return True
        return status("ready") == 200 and ask("cluster.local. SOA")[0].startswith("NOERROR")

    command = [sys.executable, "-m", "corepy", "-conf", str(corefile)]
    with sandbox.running(command, log, cwd=corefile.parent) as server:
        with contextlib.suppress(TimeoutError):
            sandbox.wait_for(settled, "the server", 30)
        replies = {question: ask(question) for question in questions}
        return {"replies": replies, "probes": [*map(status, PROBES)], "log": log.read_text()}


def main():
    plan = json.loads(Path(sys.argv[1]).read_text())
    with sandbox.pod() as work, sandbox.upstream(work), sandbox.cluster(work) as api:
        for item in yaml.safe_load_all(CLUSTER.read_text()):
            api.create(item)
        print(json.dumps({path: run(Path(path), work / "log", **plan[path]) for path in plan}))


if __name__ == "__main__":
    main()
