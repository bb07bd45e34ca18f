"""One server on one core, under load from the other, and what is measured of it."""

import contextlib
import itertools
import os
import random
import re
import shlex
import statistics
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import dns.message
import dns.query
import objects
import sandbox
import workloads

COREFILE = (Path(__file__).parent / "scenarios/kubeadm/Corefile").read_text()
UNBOUND = f"""server:
    interface: {sandbox.UPSTREAM}
    access-control: 10.244.0.0/26 allow
    username: ""
    chroot: ""
    pidfile: ""
    use-syslog: no
    module-config: iterator
    local-zone: "." redirect
    local-data: ". 300 A 192.0.2.1"
"""
PLUGINS = Path(__file__).with_name("bench_plugins.py").resolve()
UP_LINES = "ingress\n    control {\n        objects\n    }"
COREPY_LINES = {
    "plugin": f"python {PLUGINS}\n    pass_through",
    "control": "control",
    "up": UP_LINES,
    "neighbours": UP_LINES,
}
CHANGES_PER_SECOND = 100
STEADY_RATE = 5000
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]

Figures = dict[str, float]


def usage(session: int) -> tuple[float, float]:
    """CPU seconds and peak resident MiB, summed over every process of the server."""
    seconds = mebibytes = 0.0
    for path in Path("/proc").glob("[0-9]*"):
        try:
            fields = (path / "stat").read_text().rpartition(")")[2].split()
            peak = re.search(r"VmHWM:\s+(\d+)", (path / "status").read_text())
        except OSError:
            continue
        if int(fields[3]) == session and peak:
            seconds += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            mebibytes += int(peak[1]) / 1024
    return seconds, mebibytes


def is_coredns(server: str) -> bool:
    return subprocess.check_output([*shlex.split(server), "-version"]).startswith(b"CoreDNS")


class Rig:
    def __init__(self, work: Path, plane: sandbox.ControlPlane, seconds: int, seed: int) -> None:
        self.work, self.plane, self.seconds, self.seed = work, plane, seconds, seed
        self.services, self.faulty_names = 0, "*.ns0.svc.cluster.local"
        self._prepared: set[str] = set()
        self._has_neighbours_rules = False
        self._generations = itertools.count(1)

    def grow(self, services: int) -> None:
        for item in workloads.cluster_objects(services, self.services):
            self.plane.api.create(item)
        self.services = services

    def prepare(self, workload: str) -> None:
        """Add the objects that only this workload needs."""
        if workload in self._prepared:
            return
        self._prepared.add(workload)
        api = self.plane.api
        if workload == "neighbours":
            self.prepare("up")
            for item in workloads.neighbours():
                api.create(item)
        if workload == "big":
            for item in workloads.big_service():
                api.create(item)
        if workload == "up":
            from corepy_plugins.control.crds import definitions

            for item in definitions():
                api.create(item)
            for item in definitions():
                sandbox.wait_for(lambda item=item: is_established(api.get(item)), "a CRD", 30)
            role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:coredns"
            api.call(
                "PATCH", role, {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}
            )
            for item in workloads.dev_cluster(self.faulty_names):
                api.create(item)

    def set_neighbours_rules(self, wanted: bool) -> None:
        """They must not stay for `up`, which would read them too."""
        if wanted != self._has_neighbours_rules:
            self._has_neighbours_rules = wanted
            for item in workloads.neighbours_rules():
                (self.plane.api.create if wanted else self.plane.api.delete)(item)

    def dnsperf(self, workload: str, seconds: int, *flags: str) -> list[str]:
        names = self.work / f"{workload}-{self.services}.txt"
        if not names.exists():
            lines = workloads.questions(workload, self.services, random.Random(self.seed))
            names.write_text("\n".join(lines) + "\n")
        mode = "tcp" if workload == "tcp" else "udp"
        load = f"dnsperf -s 127.0.0.1 -d {names} -c 20 -q 100 -t 2 -m {mode} -l {seconds}"
        if workload == "big":
            load += " -c 10 -q 10"
        elif workload in ("up", "neighbours"):
            load += f" -a {workloads.CLIENT}"
        return [*load.split(), *flags]

    @contextlib.contextmanager
    def running(self, server: str, extra: str = "") -> Iterator[tuple[int, float]]:
        """Yield the server's process id, and the seconds that it took to get ready."""
        text = COREFILE
        if is_coredns(server):
            text = re.sub(r"cache 30 \{.*?\}", "cache 30", text, flags=re.S)  # see performance.md
            extra = extra if extra == "log" else ""
        corefile = self.work / "Corefile"
        corefile.write_text(text.replace("errors", f"errors\n    {extra}"))
        began = time.monotonic()
        pinned = f"taskset -c {SERVER_CORE} {server}"
        with sandbox.dns_server(pinned, corefile, self.work / "log") as process:
            ready = time.monotonic() - began
            if not sandbox.lookup("app1.ns1.svc.cluster.local").answer:
                sys.exit(f"{server} is ready but does not know the cluster's Services")
            yield process.pid, ready

    def throughput(self, server: str, workload: str) -> Figures:
        load = self.dnsperf(workload, self.seconds)
        self.prepare(workload)
        self.set_neighbours_rules(workload == "neighbours")
        extra = "log" if workload == "logged" else COREPY_LINES.get(workload, "")
        with self.running(server, extra) as (pid, ready):
            if workload in ("up", "neighbours") and not is_coredns(server):
                check_rules(workload)
            if workload not in ("fresh", "forward"):
                subprocess.run(self.dnsperf(workload, 1), capture_output=True, check=True)
            counted = scrape("coredns_dns_requests_total")
            with self._churn() if workload == "churn" else contextlib.nullcontext([]) as changes:
                before, _ = usage(pid)
                report = subprocess.check_output(load, text=True)
                after, peak = usage(pid)
            counted = scrape("coredns_dns_requests_total") - counted
            time.sleep(0.1)
        good = sum(int(n) for n in re.findall(r"(?:NOERROR|NXDOMAIN) (\d+)", report))
        denied = sum(int(n) for n in re.findall(r"NXDOMAIN (\d+)", report))
        if abs(denied / max(good, 1) - workloads.DENIED.get(workload, 1.8 / 3.8)) > 0.03:
            sys.exit(f"{server} denied {denied} of {good} names on {workload}: the wrong share")
        logged = (self.work / "log").read_bytes().count(b"\n") if workload == "logged" else good
        if min(counted, logged) < good:
            sys.exit(f"{server} counted {counted} and logged {logged} of {good} on {workload}")
        sent = int(re.findall(r"Queries sent:\s+(\d+)", report)[0])
        return {
            "per_cpu_second": good / (after - before),
            "per_second": good / self.seconds,
            "failed_percent": 100 * (sent - good) / sent,
            "peak_mib": peak,
            "ready_seconds": ready,
        } | ({"changes_per_second": len(changes) / self.seconds} if changes else {})

    @contextlib.contextmanager
    def _churn(self) -> Iterator[list[int]]:
        done, changed, chance = threading.Event(), [], random.Random(self.seed)

        def change() -> None:
            began = time.monotonic()
            while not done.wait(began + len(changed) / CHANGES_PER_SECOND - time.monotonic()):
                changed.append(chance.randrange(self.services))
                self.plane.api.patch(workloads.endpoints_of(changed[-1], next(self._generations)))

        thread = threading.Thread(target=change)
        thread.start()
        try:
            yield changed
        finally:
            done.set()
            thread.join()

    def latency(self, server: str) -> Figures:
        steady = self.dnsperf("repeat", self.seconds, "-Q", str(STEADY_RATE), "-v")
        with self.running(server), (self.work / "replies").open("w+") as replies:
            subprocess.run(self.dnsperf("repeat", 1), capture_output=True, check=True)
            subprocess.run(steady, stdout=replies, check=True)
            replies.seek(0)
            times = [float(t) for t in re.findall(r"^> N\w+ .* ([\d.]+)$", replies.read(), re.M)]
        return {"p99_ms": 1000 * statistics.quantiles(times, n=100)[98]}

    def idle(self, server: str, seconds: int = 20) -> Figures:
        with self.running(server) as (pid, _):
            time.sleep(2)
            before, _ = usage(pid)
            time.sleep(seconds)
            return {"idle_percent": 100 * (usage(pid)[0] - before) / seconds}

    def relist(self, server: str) -> Figures:
        """corepy's longest pause and its memory, as it lists everything again under load."""
        steady = self.dnsperf("repeat", 180, "-Q", str(STEADY_RATE))
        with self.running(server, f"python {PLUGINS}\n    stopwatch") as (pid, _):
            subprocess.run(self.dnsperf("repeat", 3), capture_output=True, check=True)
            lists = scrape("coredns_kubernetes_lists_total")
            with sandbox.running(steady, self.work / "steady.log"):
                # A new API server cannot resume a watch from before the last write.
                metadata = objects.meta(f"default/write{next(self._generations)}")
                self.plane.api.create(
                    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
                )
                self.plane.stop_apiserver()
                self.plane.start_apiserver()
                for _ in range(150):
                    time.sleep(1)
                    if scrape("coredns_kubernetes_lists_total") >= 2 * lists:
                        break
                else:
                    sys.exit(f"{server} did not list the cluster again")
            pause = sandbox.lookup("stopwatch.test", "TXT").answer[0][0].strings[0]
            return {"pause_ms": 1000 * float(pause), "peak_mib": usage(pid)[1]}


def is_established(definition: objects.Object) -> bool:
    conditions = definition["status"].get("conditions") or ()
    return any(x["type"] == "Established" and x["status"] == "True" for x in conditions)


def check_rules(workload: str) -> None:
    """They act on their own namespace's pod, and not on the one that sends the load."""
    check_answer("127.0.54.1", "app0.ns0.svc.cluster.local", "SERVFAIL")
    check_answer(workloads.CLIENT, "app0.ns0.svc.cluster.local", "NOERROR")
    if workload == "neighbours":
        for n in range(workloads.NEIGHBOURS):
            check_answer(f"127.0.55.{n + 1}", "other.example.com", "REFUSED")
            check_answer(f"127.0.55.{n + 1}", f"site{n}.example.com", "192.0.2.9")
        check_answer(workloads.CLIENT, "site0.example.com", "192.0.2.1")


def check_answer(source: str, name: str, wanted: str) -> None:
    """WANTED is a response code or an address."""
    reply = dns.query.udp(dns.message.make_query(name, "A"), "127.0.0.1", 3, source=source)
    if wanted not in (reply.rcode().name, *(str(rrset[0]) for rrset in reply.answer)):
        sys.exit(f"the pod at {source} does not get {wanted} for {name}")


def scrape(metric: str) -> float:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open("http://127.0.0.1:9153/metrics") as page:
        return sum(map(float, re.findall(rf"^{metric}{{.*}} (.*)$", page.read().decode(), re.M)))


@contextlib.contextmanager
def set_up(seconds: int, seed: int) -> Iterator[Rig]:
    with sandbox.pod() as work:
        os.sched_setaffinity(0, {CLIENT_CORE})
        (work / "unbound.conf").write_text(UNBOUND)
        unbound = f"{sandbox.ON_UPSTREAM} unbound -d -c {work}/unbound.conf".split()
        with sandbox.running(unbound, work / "unbound.log"), sandbox.control_plane(work) as plane:
            yield Rig(work, plane, seconds, seed)


def medians(measure, servers: list[str], rounds: int, *arguments: str) -> list[Figures]:
    """For each server. They take turns, so that a slow minute of the machine hits all."""
    runs = [[measure(server, *arguments) for server in servers] for _ in range(rounds)]
    return [
        {key: round(statistics.median(run[key] for run in own), 2) for key in own[0]}
        for own in zip(*runs, strict=True)
    ]
