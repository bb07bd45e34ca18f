"""A pod-like place to run a DNS server: private network, real API server, scripted upstream.

The network has no way out. The server sees what it would see in a cluster: port 53, a service
account with kubeadm's CoreDNS permissions, and an /etc/resolv.conf that names a second host.
"""

import contextlib
import http.client
import json
import os
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import dns.exception
import dns.message
import dns.query

UPSTREAM = "10.244.0.53"
OWN_POD_IP = "10.244.0.2"
ON_UPSTREAM = "nsenter --net=/var/run/netns/upstream"
API_PORT = 6443
ADMIN_TOKEN = "admin"
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RBAC = "rbac.authorization.k8s.io"
COREDNS_READS = {
    "": ["endpoints", "services", "pods", "namespaces"],
    "discovery.k8s.io": ["endpointslices"],
}
Object = dict[str, Any]


@contextlib.contextmanager
def pod() -> Iterator[Path]:
    """Restart this program in its own network and mount namespaces; yield a scratch folder."""
    if os.environ.get("LAB_ISOLATED") != "1":
        flags = "-nm" if os.geteuid() == 0 else "-rnm"
        command = ["unshare", flags, sys.executable, *sys.argv]
        os.execvpe("unshare", command, {**os.environ, "LAB_ISOLATED": "1"})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "resolv.conf").write_text(f"nameserver {UPSTREAM}\n")
        shell(f"mount --bind {work}/resolv.conf /etc/resolv.conf")
        shell("mount -t tmpfs tmpfs /var/run")
        shell("ip netns add upstream")
        shell("ip link add eth0 type veth peer name eth0 netns upstream")
        for host, address in (("", OWN_POD_IP), (ON_UPSTREAM, UPSTREAM)):
            shell(f"{host} ip link set eth0 addrgenmode none")
            shell(f"{host} ip addr add {address}/26 dev eth0")
            shell(f"{host} ip link set eth0 up")
            shell(f"{host} ip link set lo up")
        yield work


@contextlib.contextmanager
def upstream(work: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run upstream.py on the second host."""
    script = str(Path(__file__).with_name("upstream.py"))
    with running([*ON_UPSTREAM.split(), sys.executable, script], work / "upstream.log") as process:
        wait_for(lambda: accepts(UPSTREAM), "upstream")
        yield process


def shell(command: str) -> None:
    subprocess.run(shlex.split(command), check=True, capture_output=True)


def wait_for(check: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, http.client.HTTPException, dns.exception.DNSException):
            if check():
                return
        time.sleep(0.02)
    raise TimeoutError(f"{what}: not within {seconds} s")


@contextlib.contextmanager
def running(command: list[str], log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is not on PATH: see README.md in this folder")
    with log.open("wb") as out:
        process = subprocess.Popen(
            command, stdout=out, stderr=out, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Api:
    """The API server, as its administrator."""

    def __init__(self, ca: Path, port: int = API_PORT) -> None:
        tls = ssl.create_default_context(cafile=ca)
        self._link = http.client.HTTPSConnection("127.0.0.1", port, context=tls)
        self._used_at = 0.0

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        media = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": f"application/{media}"}
        if time.monotonic() - self._used_at > 30:  # the server drops idle connections
            self.close()
        self._used_at = time.monotonic()
        try:
            self._link.request(method, path, json.dumps(body) if body else None, headers)
            reply = self._link.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException):
            self.close()
            raise
        if reply.status >= 300:
            raise http.client.HTTPException(f"{method} {path}: {reply.status} {text[:400]}")
        return json.loads(text) if text.startswith("{") else text

    def create(self, item: Object) -> None:
        self.call("POST", collection(item), item)
        if "status" in item:
            self.call("PATCH", f"{location(item)}/status", {"status": item["status"]})

    def get(self, item: Object) -> Any:
        return self.call("GET", location(item))

    def patch(self, item: Object, change: Object | None = None) -> None:
        """Merge CHANGE, or else ITEM itself, into the stored object."""
        self.call("PATCH", location(item), change or item)

    def delete(self, item: Object) -> None:
        self.call("DELETE", location(item))

    def close(self) -> None:
        self._link.close()


def collection(item: Object) -> str:
    version, namespace = item["apiVersion"], item["metadata"].get("namespace")
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    kind = item["kind"].lower()
    return f"{root}{scope}/{kind}{'es' if kind.endswith('ss') else 's'}"


def location(item: Object) -> str:
    return f"{collection(item)}/{item['metadata']['name']}"


class ControlPlane(contextlib.ExitStack):
    """etcd and kube-apiserver, with no controllers: objects stay exactly as they are written."""

    def __init__(self, work: Path, ports: Sequence[int] = (API_PORT, 2379, 2380)) -> None:
        super().__init__()
        self.work = work
        self.port, self._etcd_port, self._peer_port = ports
        self.etcd_url = f"http://127.0.0.1:{self._etcd_port}"
        self.ca = work / "certs/apiserver.crt"
        self._etcd, self._apiserver = contextlib.ExitStack(), contextlib.ExitStack()

    def start(self, *flags: str) -> None:
        shell(f"openssl genrsa -out {self.work}/sa.key 2048")
        (self.work / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        self.push(self._etcd)
        self.push(self._apiserver)
        self._start_etcd()
        self.start_apiserver(*flags)

    def _member(self) -> str:
        peer = f"http://127.0.0.1:{self._peer_port}"
        return f"""--data-dir {self.work}/etcd --initial-advertise-peer-urls {peer}
            --initial-cluster default={peer}"""

    def _start_etcd(self) -> None:
        etcd = f"""etcd {self._member()} --unsafe-no-fsync
            --listen-client-urls {self.etcd_url} --advertise-client-urls {self.etcd_url}
            --listen-peer-urls http://127.0.0.1:{self._peer_port}"""
        self._etcd.enter_context(running(etcd.split(), self.work / "etcd.log"))

    def back_up(self) -> None:
        shell(f"etcdctl --endpoints {self.etcd_url} snapshot save {self.work}/backup")

    def restore(self) -> None:
        """Go back to what `back_up` saved, in the steps that Kubernetes's manual gives."""
        self.stop_apiserver()
        self._etcd.close()
        shutil.rmtree(self.work / "etcd")
        tool = shutil.which("etcdutl") or "etcdctl"
        shell(f"{tool} snapshot restore {self.work}/backup {self._member()}")
        self._start_etcd()
        self.start_apiserver()

    def start_apiserver(self, *flags: str) -> None:
        """Start kube-apiserver with FLAGS added, and wait until it serves. Sets `api`."""
        work = self.work
        command = f"""kube-apiserver --etcd-servers {self.etcd_url} --cert-dir {work}/certs
            --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {self.port}
            --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16,fd00:96::/112
            --service-account-key-file {work}/sa.key --authorization-mode RBAC
            --service-account-signing-key-file {work}/sa.key --token-auth-file {work}/tokens.csv
            --service-account-issuer https://kubernetes.default.svc
            --disable-admission-plugins ServiceAccount"""
        log = work / "api.log"
        process = self._apiserver.enter_context(running([*command.split(), *flags], log))
        wait_for(lambda: process.poll() is not None or self._serves(), "kube-apiserver", 120)
        if process.poll() is not None:
            raise ChildProcessError(f"kube-apiserver ended:\n{log.read_text()[-800:]}")
        self.api = Api(self.ca, self.port)
        self._apiserver.callback(self.api.close)

    def stop_apiserver(self) -> None:
        self._apiserver.close()

    def _serves(self) -> bool:
        with contextlib.closing(Api(self.ca, self.port)) as api:
            own_service = "/api/v1/namespaces/default/services/kubernetes"
            return api.call("GET", "/readyz") == "ok" and bool(api.call("GET", own_service))


@contextlib.contextmanager
def cluster(work: Path) -> Iterator[Api]:
    with control_plane(work) as plane:
        yield plane.api


@contextlib.contextmanager
def control_plane(work: Path) -> Iterator[ControlPlane]:
    """A control plane, and its service account where a pod has it."""
    with ControlPlane(work) as plane:
        plane.start()
        ACCOUNT.mkdir(parents=True)
        (ACCOUNT / "token").write_text(account_token(plane.api, "coredns"))
        (ACCOUNT / "namespace").write_text("kube-system")
        shutil.copy(plane.ca, ACCOUNT / "ca.crt")
        os.environ["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
        os.environ["KUBERNETES_SERVICE_PORT"] = str(plane.port)
        yield plane


def account_token(api: Api, name: str, readable: dict[str, list[str]] = COREDNS_READS) -> str:
    """Make a service account that may only list and watch READABLE (resources by API group)."""
    who = {"name": name, "namespace": "kube-system"}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": who}
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": f"system:{name}"}}
    rules = [
        {"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]}
        for group, resources in readable.items()
    ]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": f"system:{name}"}
    subjects = [{"kind": "ServiceAccount", **who}]
    api.create(account)
    api.create({**named, "kind": "ClusterRole", "rules": rules})
    api.create({**named, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
    day = {"expirationSeconds": 86400}
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": day}
    return str(api.call("POST", f"{location(account)}/token", request)["status"]["token"])


def is_ready() -> bool:
    probe = http.client.HTTPConnection("127.0.0.1", 8181, timeout=1)
    probe.request("GET", "/ready")
    return probe.getresponse().status == 200 and accepts("127.0.0.1")


def accepts(address: str) -> bool:
    with socket.socket() as sock:
        sock.settimeout(1)
        return sock.connect_ex((address, 53)) == 0


@contextlib.contextmanager
def dns_server(command: str, corefile: Path, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run COMMAND -conf COREFILE from the Corefile's folder until its `ready` plugin says so."""
    words = [*shlex.split(command), "-conf", str(corefile)]
    with running(words, log, cwd=corefile.parent) as process:
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: process.poll() is not None or is_ready(), "the server", 20)
        try:
            started = process.poll() is None and is_ready()
        except OSError:
            started = False
        if not started:
            raise ChildProcessError(f"the server did not become ready:\n{log.read_text()[-800:]}")
        yield process


def lookup(name: str, kind: str = "A") -> dns.message.Message:
    return dns.query.udp(dns.message.make_query(name, kind), "127.0.0.1", timeout=3)
