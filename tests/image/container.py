"""Run an image with runc as a kubelet would run a Deployment's container, but on our network."""

import contextlib
import json
import os
import subprocess

from tests.install.distributions import container_of
from tests.install.kubelet import project_volumes
from tests.lab import sandbox


def _bind(source, destination):
    options = ["rbind", "ro"]
    return {"type": "bind", "source": str(source), "destination": destination, "options": options}


def _spec(image, container, volumes):
    security, config = container["securityContext"], image.config
    assert security["capabilities"]["drop"] == ["ALL"]
    capabilities = [f"CAP_{name}" for name in security["capabilities"]["add"]]
    uid, gid = map(int, config["User"].split(":"))
    memory = int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20
    service = [f"{name}={os.environ[name]}" for name in os.environ if name.startswith("KUBERNETES")]
    binds = volumes | {path: path for path in ("/etc/resolv.conf", str(sandbox.ACCOUNT))}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(image.root), "readonly": security["readOnlyRootFilesystem"]},
        "process": {
            "args": [*container.get("command", config["Entrypoint"]), *container["args"]],
            "cwd": config["WorkingDir"],
            "env": [*config["Env"], *service, f"SSL_CERT_FILE={sandbox.ACCOUNT}/ca.crt"],
            "user": {"uid": uid, "gid": gid},
            # As in Kubernetes, none is ambient: only a file capability survives the exec.
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
        },
        "mounts": [
            {"type": "proc", "source": "proc", "destination": "/proc"},
            {"type": "tmpfs", "source": "tmpfs", "destination": "/dev", "options": ["mode=755"]},
            *(_bind(source, destination) for destination, source in binds.items()),
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")],
            "resources": {"memory": {"limit": memory}},
        },
    }


class Container:
    def __init__(self, bundle):
        self.bundle, self.name = bundle, f"corepy-test-{os.getpid()}"
        self.runc = ["runc", "--root", str(bundle / "state")]

    def call(self, verb, *words):
        return subprocess.check_output([*self.runc, *verb.split(), self.name, *words], text=True)

    @property
    def log(self):
        return (self.bundle / "log").read_text()

    def stop(self):
        self.call("kill", "TERM")
        return self.process.wait(30)


@contextlib.contextmanager
def running_container(image, api, deployment, bundle):
    """Until it is ready."""
    spec = _spec(image, container_of(deployment), project_volumes(api, deployment, bundle))
    (bundle / "config.json").write_text(json.dumps(spec))
    container = Container(bundle)
    command = [*container.runc, "run", "--bundle", str(bundle), container.name]
    try:
        with sandbox.running(command, bundle / "log", stdin=subprocess.DEVNULL) as process:
            container.process = process
            sandbox.wait_for(lambda: process.poll() is not None or sandbox.is_ready(), "the pod")
            assert process.poll() is None
            yield container
    finally:
        subprocess.run([*container.runc, "delete", "--force", container.name])
        print(container.log)
