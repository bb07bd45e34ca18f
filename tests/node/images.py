"""What the node needs from outside, fetched before it starts: it has no way out."""

import os
from pathlib import Path

from tests.image.building import (
    CACHE,
    base_archive,
    base_python,
    debian_archive,
    locked_wheels,
    run,
)

IMAGES = CACHE / "images"
LAB = Path(__file__).with_name("lab")
PLUGIN_DEPENDENCIES = "iniconfig", "redis", "async-timeout"  # which redis needs on Python 3.11.2
"""The only packages beyond corepy's own that a plugin can ask for."""


def base_image():
    """Debian's Python stands in for the official image."""
    return f"docker.io/library/python:{base_python()}-lab"


def build_images():
    client = debian_archive("client", "python3,bind9-dnsutils,nodejs,netbase")
    variables = {"IMAGES": IMAGES, "CLIENT": client, "BASE": base_archive(), "NAME": base_image()}
    run("unshare", "--mount", LAB / "images.sh", env=os.environ | variables)


def up_environment():
    """With these, `corepy up` works offline."""
    return {
        "COREPY_BASE_IMAGE": base_image(),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(locked_wheels(*PLUGIN_DEPENDENCIES)),
    }


def import_base(node):
    """A kept node may have started before the image was built."""
    images = "ctr", "--namespace=k8s.io", "images"
    if base_image() not in node.run(*images, "list", "--quiet").stdout:
        build_images()
        node.run(*images, "import", IMAGES / "python.tar")
