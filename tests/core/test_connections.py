"""How the limits of all connections are shared. The drills do the same with sockets."""

from types import SimpleNamespace

import pytest

from corepy import Connection, ConnectionGroup
from corepy.server.transports.connections import MAX_RUNNING, MIN_RUNNING, Connections


class Idle(Connection):
    def __init__(self, group, address):
        super().__init__(group)
        self.peer = address, 1
        group.add(self)

    def buffered(self):
        return 0

    def awaits_query(self):
        return False

    def go_on(self):
        pass

    def disconnect(self):
        pass


@pytest.fixture
def group():
    return ConnectionGroup(SimpleNamespace(), None, Connections(100))


async def test_the_queries_of_a_closed_connection_count_until_they_end(group):
    gone, next_one = Idle(group, "10.0.0.1"), Idle(group, "10.0.0.1")
    gone.running = MAX_RUNNING
    gone.abort("protocol")
    assert next_one.allowance() == MIN_RUNNING
    while gone.running:
        gone.finish_query(b"reply")
    assert (next_one.allowance(), group.all.claimed) == (MAX_RUNNING, 0)


async def test_at_a_listeners_limit_the_client_that_has_most_gives_way(group):
    group.limit = 10
    oldest, *greedy = [Idle(group, "10.0.0.1"), *(Idle(group, "10.0.0.2") for _ in range(10))]
    assert [c for c in [oldest, *greedy] if c.ending] == greedy[:1]
