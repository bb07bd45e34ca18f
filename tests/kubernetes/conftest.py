from tests.support.replay import pytest_configure, pytest_generate_tests, replaying  # noqa: F401
