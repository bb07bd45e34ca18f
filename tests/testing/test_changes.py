"""A test fails if its fault hit nothing, or if the server lost one of its changes."""

import subprocess
import sys

import pytest

from corepy.testing import (
    ControlClient,
    ControlError,
    UnusedFaultError,
    UnusedFaultWarning,
)
from tests.support.server import eventually

UNUSED = pytest.raises(UnusedFaultError, match=r"db\.\* hit no query")


async def test_a_fault_that_hit_nothing_fails_however_it_ends(dns):
    with UNUSED, dns.fault("db.*", drop=True):
        dns.ask("other.test")
    with UNUSED:
        async with dns.fault("db.*", drop=True):
            pass
    with UNUSED:
        dns.fault("db.*", drop=True).remove()
    with UNUSED, dns.fault("db.*", drop=True):
        raise OSError("the very error that the test expects, for another reason")
    with UNUSED, dns.fault("db.*", drop=True, duration="10ms"):
        eventually(lambda: not dns.faults())
    with UNUSED, dns.fault("db.*", drop=True):
        dns.reset()
    assert dns.faults() == []


def test_a_fault_that_hit_or_need_not_hit_ends_quietly(dns):
    with dns.fault("db.*", rcode="REFUSED", count=1):
        assert dns.ask("db.test").rcode == "REFUSED"
        with dns.fault("db.*", drop=True, must_hit=False):  # This pushes the spent one out.
            pass
    with pytest.raises(KeyboardInterrupt), dns.fault("db.*", drop=True):
        raise KeyboardInterrupt
    with (
        pytest.warns(UnusedFaultWarning, match="hit no query") as caught,
        ControlClient(dns.control_address).fault("db.*", drop=True),
    ):
        pass
    assert [warning.filename for warning in caught] == [__file__]


def test_a_fault_without_a_block_is_judged_by_each_fixture(dns, tmp_path, monkeypatch):
    (tmp_path / "test_unused.py").write_text("""
def test_shared(dns):
    dns.fault("shared.test", drop=True)

def test_own(start_corepy):
    start_corepy().fault("own.test", drop=True)
""")
    monkeypatch.setenv("COREPY_CONTROL", dns.control_address)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert all(f"{x}.test hit no query" in done.stdout for x in ("shared", "own")), done.stdout
    assert dns.faults() == []


def test_a_restart_fails_the_block_and_spares_another_tests_changes(serve):
    first = serve(". {\n bind 127.0.0.1\n control CONTROL\n}")
    address = f"127.0.0.1:{first.ports['CONTROL']}"
    client = ControlClient(address)
    mine = client.fault("db.*", drop=True), client.add_record("db.test A 192.0.2.1")
    first.stop()
    serve(f". {{\n bind 127.0.0.1\n control {address}\n}}")
    client.fault("theirs.test", drop=True), client.add_record("theirs.test A 192.0.2.2")
    for change in mine:
        with pytest.raises(ControlError, match="has restarted"), change:
            pass
    assert len(client.faults()) == len(client.records()) == 1
