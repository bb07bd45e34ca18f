import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[2]


def test_the_lock_has_a_fitting_version_of_each_dependency():
    lines = (PROJECT / "requirements.lock").read_text().splitlines()
    pins = (line.split("==") for line in lines)
    locked = {canonicalize_name(name): version for name, version in pins}
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    in_all = [need for extra in Requirement(*extras["all"]).extras for need in extras[extra]]
    for wanted in map(Requirement, [*project["dependencies"], *in_all]):
        if not wanted.marker or wanted.marker.evaluate({"sys_platform": "linux"}):
            assert locked[canonicalize_name(wanted.name)] in wanted.specifier
