import json
import os
import re
import sys

import pytest

from tests.image.building import PROJECT, Builder, base_archive, locked_wheels, run
from tests.support.needs import LAB, needs

pytestmark = [
    needs(*LAB, "root", "kubeadm", "mmdebstrap", "buildah", "runc"),
    pytest.mark.timeout(1200),
]


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    builder = Builder(tmp_path_factory.mktemp("images"), locked_wheels("iniconfig"))
    try:
        builder.import_base(base_archive(), "base")
        yield builder
    finally:
        builder.remove()


@pytest.fixture(scope="module")
def image(builder):
    return builder.build(PROJECT, "corepy:dev", "--build-arg", "BASE_IMAGE=base")


def in_lab(check, image):
    script = PROJECT / "tests/image/in_lab.py"
    arguments = [script, check, image.root, json.dumps(image.config)]
    print(run(sys.executable, *arguments, env=os.environ | {"PYTHONPATH": str(PROJECT)}))


def test_it_serves_under_kubeadms_deployment_and_stops_cleanly(image):
    in_lab("stock", image)


def test_every_module_has_its_bytecode(image):
    sources = [*image.root.glob("opt/corepy/lib/**/corepy*/**/*.py")]
    sources += image.root.glob("usr/lib/python3*/asyncio/*.py")
    assert {"cli.py", "forwarder.py", "base_events.py"} <= {path.name for path in sources}
    assert not [path for path in sources if not any(path.parent.glob(f"*/{path.stem}.*.pyc"))]


def test_the_manuals_image_for_a_plugins_dependencies_runs_the_plugin(builder, image, tmp_path):
    manual = (PROJECT / "docs/image.md").read_text()
    (tmp_path / "Dockerfile").write_text(re.search(r"```dockerfile\n(.*?)```", manual, re.S)[1])
    (tmp_path / "requirements.txt").write_text("iniconfig\n")
    in_lab("extended", builder.build(tmp_path, "extended"))
