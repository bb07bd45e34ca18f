"""A folder of small made-up wheels, in place of a package index."""

import json

from packaging.requirements import Requirement

from corepy_commands.deploy.delivery.own import archive, server_requirements
from corepy_commands.deploy.delivery.wheels import LOCK, Target


def script_block(*dependencies):
    return f"# /// script\n# dependencies = {json.dumps(dependencies)}\n# ///\n"


class Index:
    def __init__(self, folder):
        self.folder = folder
        self.locked = dict(line.split("==") for line in LOCK.read_text().split())

    def add(self, name, version="1", *, tag="py3-none-any", needs=(), files=None):
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += [f"Requires-Dist: {need}" for need in needs]
        stem = f"{name.replace('-', '_')}-{version}"
        about = {
            "METADATA": "\n".join(fields) + "\n",
            "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            "RECORD": "",
        }
        info = {f"{stem}.dist-info/{file}": text.encode() for file, text in about.items()}
        (self.folder / f"{stem}-{tag}.whl").write_bytes(archive(info | (files or {})))

    def add_server_needs(self, *extras):
        for text in server_requirements(extras, Target("3.14", "x86_64").environment):
            name = Requirement(text).name
            self.add(name, self.locked[name])
