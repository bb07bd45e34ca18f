"""Fixtures and rules for every test."""

import os
import signal

import hypothesis
import pytest

from corepy import FileWatch
from tests.support.needs import require

pytest_plugins = ["tests.support.cluster", "tests.support.server", "tests.support.upstream"]

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", 'needs(*things): programs on PATH, "root" or "namespaces"')
    # Tear fixtures down on SIGTERM too, so that no etcd or API server outlives the run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell's background job ignores SIGINT, and the processes under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_secrets_of_earlier_tests(monkeypatch):
    """A process hides each secret that it has read, and one test's may be another's plain word."""
    monkeypatch.setattr("corepy.redaction._marked", {})


@pytest.fixture(autouse=True)
def _short_waits_for_files(monkeypatch):
    """For servers in the test's own process. One of its own waits as it does for users."""
    monkeypatch.setattr(FileWatch, "SETTLE_SECONDS", 0.03)
    monkeypatch.setattr(FileWatch, "UNFINISHED_SECONDS", 0.1)
    monkeypatch.setattr(FileWatch, "EMPTY_SECONDS", 0.2)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        require(*mark.args)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI. {report.longrepr[2]}"
    return report
