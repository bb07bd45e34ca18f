"""Cheap tests run twice, with replay on and off, for replay can answer in place of a plugin.

A folder's conftest.py imports the three names without an underscore.
"""

import inspect
import os

import pytest

_MARK = (
    'replay(when): "on" for a test of replay itself, "both" to run it with and without, '
    '"either" for one that is too slow to run twice'
)
_SLOW_FIXTURES = {"cluster", "private_cluster", "controlled", "etcd", "serve"}


def pytest_configure(config):
    config.addinivalue_line("markers", _MARK)


def pytest_generate_tests(metafunc):
    if _when(metafunc.definition) == "both" and _is_on():
        ids = ["replay_on", "replay_off"]
        metafunc.parametrize("replaying", [True, False], ids=ids, indirect=True)


@pytest.fixture(autouse=True)
def replaying(request, monkeypatch):
    """Whether replay is on for the servers that this test starts.

    A server of a wider scope starts before this, so its fixture keeps one for each value.
    """
    is_on = getattr(request, "param", _when(request.node) == "on" or _is_on())
    monkeypatch.setenv("COREPY_REPLAY", str(int(is_on)))
    return is_on


def _is_on():
    return os.environ.get("COREPY_REPLAY") != "0"


def _when(test):
    if mark := test.get_closest_marker("replay"):
        (when,) = mark.args
        assert when in ("on", "both", "either"), _MARK
        return when
    fixtures = set(test.fixturenames)
    is_property = hasattr(test.function, "hypothesis")
    if is_property or test.get_closest_marker("needs") or fixtures & _SLOW_FIXTURES:
        return "either"
    has_harness = hasattr(test.module, "Harness") or hasattr(test.module, "serving")
    asks_harness = has_harness and inspect.iscoroutinefunction(test.function)
    return "both" if asks_harness or "_controlled_process" in fixtures else "either"
