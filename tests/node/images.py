"""What the node needs from outside, fetched before it starts: it has no way out."""

import os
from pathlib import Path

from tests.image.building import CACHE, base_archive, debian_archive, locked_wheels, run

IMAGES = CACHE / "images"
LAB = Path(__file__).with_name("lab")
BASE = "localhost/base"
PLUGIN_DEPENDENCY = "iniconfig"
"""The one package beyond corepy's own that a plugin can ask for."""


def build_images():
    client = debian_archive("client", "python3,bind9-dnsutils,nodejs,netbase")
    variables = {"IMAGES": str(IMAGES), "CLIENT": str(client)}
    run("unshare", "--mount", LAB / "images.sh", env=os.environ | variables)


def builder_environment():
    """With these, `corepy up` builds offline, and keeps its layers from one node to the next."""
    storage = CACHE / "storage.conf"
    storage.write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{CACHE}/storage"\nrunroot = "/run/storage"\n'
    )
    wheels = locked_wheels(PLUGIN_DEPENDENCY)
    return {
        "CONTAINERS_STORAGE_CONF": str(storage),
        "BUILDAH_ISOLATION": "chroot",
        "BUILDAH_LAYERS": "true",
        "COREPY_BUILD_FLAGS": f"--build-arg BASE_IMAGE={BASE} --volume {wheels}:/wheels:ro",
    }


def import_base(node):
    if node.run("buildah", "inspect", "--type", "image", BASE, check=False).returncode:
        container = node.run("buildah", "from", "scratch").stdout.strip()
        node.run("buildah", "add", container, base_archive(), "/")
        node.run("buildah", "config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", container)
        node.run("buildah", "commit", "--rm", container, BASE)
