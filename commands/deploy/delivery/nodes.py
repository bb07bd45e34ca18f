"""Recognise a local cluster by its nodes, and load an image into them."""

import re
import shutil
import socket
import tempfile
from pathlib import Path
from typing import NamedTuple

from ...cluster import Object
from ...errors import CommandError
from ...terminal import say
from .image import Image, run_shown

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Loader(NamedTuple):
    cluster: str
    command: list[str]
    """The path of an image's archive follows."""
    variables: dict[str, str] | None = None


def provide(image: Image, nodes: list[Object]) -> None:
    """Build the image and load it, unless the nodes have it."""
    if nodes and all(image.name in _images_of(node) for node in nodes):
        return
    loader = find_loader(nodes)
    if loader and not shutil.which(loader.command[0]):
        raise CommandError(
            f"this is {loader.cluster}, and loading an image into it takes {loader.command[0]}; "
            "put that on PATH, or give --image"
        )
    builder = image.build()
    if loader is None:
        pushed = image.name.replace("localhost", "REGISTRY")
        raise CommandError(
            f"{image.name} is built, but this cluster is not kind, k3d, minikube or a containerd "
            "on this machine. Push the image to a registry that its nodes can reach:\n"
            f"  {builder} tag {image.name} {pushed}\n"
            f"  {builder} push {pushed}\n"
            f"Then run this command again with: --image {pushed}"
        )
    say(f"Loading {image.name} into {loader.cluster}.")
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "corepy.tar")
        image.save(builder, archive)
        run_shown([*loader.command, str(archive)], loader.variables)


def find_loader(nodes: list[Object]) -> Loader | None:
    for node in nodes:
        provider = node["spec"].get("providerID", "")
        if kind := re.fullmatch(r"kind://(\w+)/([^/]+)/.+", provider):
            command = ["kind", "load", "image-archive", f"--name={kind[2]}"]
            engine = {"KIND_EXPERIMENTAL_PROVIDER": kind[1]}
            return Loader(f"the kind cluster {kind[2]}", command, engine)
        if k3d := re.fullmatch(r"k3s://k3d-(.+)-server-\d+", provider):
            command = ["k3d", "image", "import", f"--cluster={k3d[1]}"]
            return Loader(f"the k3d cluster {k3d[1]}", command)
        if profile := node["metadata"].get("labels", {}).get("minikube.k8s.io/name"):
            command = ["minikube", "image", "load", f"--profile={profile}"]
            return Loader(f"the minikube cluster {profile}", command)
    if len(nodes) == 1 and _is_local_containerd(nodes[0]):
        command = [*_ctr(nodes[0]), "--namespace=k8s.io", "images", "import"]
        return Loader("this machine's containerd", command)
    return None


def is_microk8s(node: Object) -> bool:
    return "microk8s.io/cluster" in node["metadata"].get("labels", {})


def _ctr(node: Object) -> list[str]:
    """k3s and MicroK8s each have a containerd of their own."""
    if "+k3s" in node["status"]["nodeInfo"].get("kubeletVersion", ""):
        return ["k3s", "ctr"]
    return ["microk8s", "ctr"] if is_microk8s(node) else ["ctr"]


def _is_local_containerd(node: Object) -> bool:
    """A node in a container has this machine's kernel too, but not its name."""
    facts = node["status"].get("nodeInfo", {})
    names = {entry["address"] for entry in node["status"].get("addresses", [])}
    return (
        facts.get("containerRuntimeVersion", "").startswith("containerd:")
        and _BOOT_ID.exists()
        and facts.get("bootID") == _BOOT_ID.read_text().strip()
        and socket.gethostname().lower() in names
    )


def _images_of(node: Object) -> list[str]:
    return [name for image in node["status"].get("images", []) for name in image.get("names") or []]
