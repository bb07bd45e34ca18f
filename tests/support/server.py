"""`serve`: a real corepy process on a loopback port."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import dns.message
import dns.query
import pytest
from prometheus_client.parser import text_string_to_metric_families

COREPY = [sys.executable, "-m", "corepy"]
# Each worker of a parallel run goes through ports of its own, so none is handed out twice.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_OWN_PORTS = range(20000 + _WORKER, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_turns = itertools.count(int.from_bytes(os.urandom(2)))


def free_port():
    """A loopback port that is free for UDP and TCP, and below the range the kernel hands out."""
    while True:
        port = _OWN_PORTS[next(_turns) % len(_OWN_PORTS)]
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("", port))
                udp.bind(("", port))
            except OSError:
                continue
            return port


def eventually(check, seconds=15):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.02)
    return result


def http_get(port, path):
    """Status and text; status 0 if nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Process:
    """In the Corefile, PORT is the DNS port; HEALTH, READY, METRICS and CONTROL are addresses.

    A block that names no port gets PORT too.
    """

    def __init__(self, folder, corefile, flags=(), env=None, stdout=None):
        self.folder, self.port = folder, free_port()
        self.ports = {name: free_port() for name in ("HEALTH", "READY", "METRICS", "CONTROL")}
        self.corefile = folder / f"Corefile.{self.port}"
        self._log = folder / f"log.{self.port}"
        self.write(corefile)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COREPY, "-conf", self.corefile, "-dns.port", str(self.port), *flags],
                cwd=folder,
                stdout=stdout or log,
                stderr=log,
                env=os.environ | (env or {}),
            )

    def write(self, corefile):
        for name, port in self.ports.items():
            corefile = corefile.replace(name, f"127.0.0.1:{port}")
        self.corefile.write_text(corefile.replace("PORT", str(self.port)))

    def wait_until_listening(self):
        def listening():
            assert self.process.poll() is None, self.log
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(listening, 60)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, times=1, seconds=15):
        deadline = time.monotonic() + seconds
        while self.log.count(text) < times:
            assert time.monotonic() < deadline, f"{text!r} is not in:\n{self.log[-3000:]}"
            time.sleep(0.02)

    def ask(self, name, type="A", *, tcp=False, where="127.0.0.1", source=None, timeout=6, **query):
        """A dnspython message."""
        send = dns.query.tcp if tcp else dns.query.udp
        message = dns.message.make_query(name, type, **query)
        return send(message, where, timeout, self.port, source=source)

    def values(self, name, type="A", **how):
        """The answer's data, sorted."""
        return sorted(r.to_text() for rrset in self.ask(name, type, **how).answer for r in rrset)

    def rcode(self, name, type="A", **how):
        return self.ask(name, type, **how).rcode().name

    def get(self, endpoint, path):
        return http_get(self.ports[endpoint], path)

    def metric(self, sample, **labels):
        """The sum of the samples of this name that have these labels."""
        families = text_string_to_metric_families(self.get("METRICS", "/metrics")[1])
        return sum(
            found.value
            for family in families
            for found in family.samples
            if found.name == sample and labels.items() <= found.labels.items()
        )

    def reload(self, corefile=None):
        """Send SIGUSR1, and say whether the reload succeeded."""
        if corefile is not None:
            self.write(corefile)
        done, failed = self.log.count("Reloading complete"), self.log.count("Reload failed")
        self.process.send_signal(signal.SIGUSR1)
        eventually(
            lambda: (
                self.log.count("Reloading complete") + self.log.count("Reload failed")
                > done + failed
            )
        )
        return self.log.count("Reloading complete") > done

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise


@pytest.fixture
def serve(tmp_path):
    """`serve(corefile, *flags)` starts a process in `tmp_path`, and stops it after the test."""
    started = []

    def start(corefile, *flags, wait=True, **how):
        started.append(process := Process(tmp_path, corefile, flags, **how))
        if wait:
            process.wait_until_listening()
        return process

    yield start
    for process in started:
        process.stop()
