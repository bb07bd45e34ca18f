"""The init container: PYTHON MACHINE=DIGEST... unpacks the wheels for this node."""

import hashlib
import io
import os
import re
import shutil
import site
import sys
import zipfile
from pathlib import Path


def main(folder: str, python: str, *bundles: str) -> None:
    found, machine = "{}.{}".format(*sys.version_info), os.uname().machine
    digests = dict(bundle.split("=") for bundle in bundles)
    if found != python:
        sys.exit(f"the base image has Python {found}, not {python}; name the version in its tag")
    if machine not in digests:
        sys.exit(f"there are no wheels for {machine}; run corepy up again")
    for left in Path(site.getuserbase()).iterdir():  # from before the node restarted
        shutil.rmtree(left)
    for digest in digests[machine], digests["any"]:
        parts = sorted(Path(folder).glob(f"{digest[:10]}-*"))
        data = b"".join(part.read_bytes() for part in parts)
        if hashlib.sha256(data).hexdigest() != digest:
            names = f"the ConfigMaps corepy-wheels-{digest[:10]}-*"
            sys.exit(f"{names} are damaged; delete them, and run corepy up again")
        bundle = zipfile.ZipFile(io.BytesIO(data))
        for name in bundle.namelist():
            install(zipfile.ZipFile(io.BytesIO(bundle.read(name))), site.getusersitepackages())


def install(wheel: zipfile.ZipFile, folder: str) -> None:
    for entry in wheel.infolist():
        entry.filename = re.sub(r"^[^/]+\.data/(pure|plat)lib/(?=.)", "", entry.filename)
        path = Path(wheel.extract(entry, folder))
        if entry.external_attr >> 16 & 0o100:
            path.chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])
