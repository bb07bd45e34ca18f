"""In the lab: the tutorial's plugin under kubeadm's Corefile, edited and reloaded under load.

Prints what happened as JSON. test_edited_plugin.py runs it and judges that.
"""

import json
import re
import signal
import sys
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dns.exception
import dns.message
import dns.query

from tests.lab import sandbox
from tests.support.pages import fenced

KUBEADM = Path(sandbox.__file__).parent / "scenarios/kubeadm/Corefile"
NAMES = ("hello.test", "kubernetes.default.svc.cluster.local")
EDITIONS = 6
COUNTING = """
    _serve = serve

    async def serve(self, request, next):
        request.count(QUERIES.labels("answered" if request.name == self.owner else "passed"))
        return await self._serve(request, next)


from corepy import Counter

QUERIES = Counter("hello_queries_total", "Queries that met the plugin.", ["outcome"])
"""


def load(name, stop):
    """How often each outcome came. The query's bytes never change, so replay would take it."""
    outcomes, query = Counter(), dns.message.make_query(name, "A")
    deadline = time.monotonic() + 120
    while not stop.is_set() and time.monotonic() < deadline:
        try:
            reply = dns.query.udp(query, "127.0.0.1", timeout=10)
            outcomes[reply.answer[0][0].address if reply.answer else reply.rcode().name] += 1
        except (dns.exception.DNSException, OSError):
            outcomes["lost"] += 1
    return outcomes


def seen_by_the_plugin():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open("http://127.0.0.1:9153/metrics") as reply:
        found = re.findall(r'hello_queries_total{outcome="(\w+)"} (\S+)', reply.read().decode())
    return {outcome: float(count) for outcome, count in found}


def main():
    source = fenced("writing-plugins.md", "python")[1] + COUNTING
    with sandbox.pod() as work, sandbox.upstream(work), sandbox.cluster(work):
        plugin, corefile, log = work / "hello.py", work / "Corefile", work / "log"
        plugin.write_text(source)
        added = "    python hello.py\n    hello hello.test 192.0.2.0\n    errors\n"
        corefile.write_text(KUBEADM.read_text().replace("    errors\n", added))

        def edit(text, outcome):
            before = log.read_text().count(outcome)
            plugin.write_text(text)
            server.send_signal(signal.SIGUSR1)
            sandbox.wait_for(lambda: log.read_text().count(outcome) > before, outcome)
            time.sleep(0.1)

        stop = threading.Event()
        command = f"{sys.executable} -m corepy"
        with sandbox.dns_server(command, corefile, log) as server, ThreadPoolExecutor(8) as pool:
            clients = [(name, pool.submit(load, name, stop)) for name in NAMES * 4]
            try:
                for edition in range(1, EDITIONS + 1):
                    edit(source + "broken(", "Reload failed")
                    changed = source.replace("{self.address}", f"{{self.address + {edition}}}")
                    edit(changed, "Reloading complete")
            finally:
                stop.set()
            outcomes = {name: Counter() for name in NAMES}
            for name, client in clients:
                outcomes[name] += client.result()
            last = sandbox.lookup(NAMES[0]).answer[0][0].address
            outcomes[NAMES[0]][last] += 1
            print(json.dumps({"outcomes": outcomes, "last": last, "seen": seen_by_the_plugin()}))


if __name__ == "__main__":
    main()
