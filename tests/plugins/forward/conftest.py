import pytest

from tests.support.forwarding import receive_as_a_socket_does


@pytest.fixture(autouse=True)
def both_ways_to_run_a_query(replaying, monkeypatch):
    """A test that runs twice has its queries in light tasks once, and in asyncio's once."""
    if replaying:
        receive_as_a_socket_does(monkeypatch)
