"""Every effect, as the C libraries' own resolvers meet it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import needs

pytestmark = needs("namespaces", "ip", "nsenter", "gcc", "musl-gcc")
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def seen():
    env = os.environ | {"PYTHONPATH": str(HERE.parents[2])}
    return json.loads(
        subprocess.check_output([sys.executable, HERE / "resolvers_in_lab.py"], env=env)
    )


def musl_version():
    usage = subprocess.run(next(Path("/lib").glob("ld-musl-*")), capture_output=True, text=True)
    return tuple(map(int, usage.stderr.partition("Version ")[2].split()[0].split(".")))


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_each_effect(seen, libc):
    mine = {name.split(".")[1]: how for name, how in seen.items() if name.startswith(libc)}
    # musl goes on to TCP since 1.2.4. Before, it took a truncated reply as it was.
    retries = libc == "glibc" or musl_version() >= (1, 2, 4)
    assert {effect: how["result"] for effect, how in mine.items()} == {
        "plain": "192.0.2.1",
        "servfail": "try again",
        "refused": "try again",
        "nxdomain": "not found",
        "nodata": "not found",
        "drop": "try again",
        "truncate": "192.0.2.1" if retries else "not found",
        "slow": "192.0.2.1",
        "too-slow": "try again",
    }
    assert mine["truncate"]["transports"] == (["udp", "tcp"] if retries else ["udp"])
    assert mine["slow"]["waited"]
