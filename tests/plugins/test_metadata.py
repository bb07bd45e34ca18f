import pytest

from corepy import Plugin
from tests.support.rules import refusal_of, serving

TEMPLATE = 'template IN TXT {\nanswer "a. 5 TXT <{{ .Meta `counter/value` }}>"\n}'


class Counting(Plugin):
    """Publishes how many queries it has been told of."""

    name = "counter"
    calls = 0

    def provide_metadata(self, request):
        self.calls += 1
        request.set_metadata("counter/value", lambda: str(self.calls))


class ByClient(Plugin):
    name = "counter"
    replayable = True

    def provide_metadata(self, request):
        request.set_metadata("counter/value", lambda: request.client)


@pytest.mark.parametrize(
    ("directive", "value"),
    [("metadata", "1"), ("metadata test", "1"), ("metadata lan", ""), ("", "")],
)
async def test_labels_are_published_in_the_plugin_s_zones(directive, value):
    async with serving(f"{directive}\ncounter\n{TEMPLATE}", Counting) as server:
        assert (await server.ask("a.test", "TXT")).values == [f'"<{value}>"']


async def test_a_provider_that_is_not_replayable_sees_every_query():
    async with serving(f"metadata\ncounter\n{TEMPLATE}", Counting) as server:
        for number in range(1, 6):
            assert (await server.ask("a.test", "TXT")).values == [f'"<{number}>"']


@pytest.mark.replay("on")
async def test_a_label_about_the_client_ends_replay_only_where_it_is_read():
    async with serving(f"metadata\ncounter\n{TEMPLATE}", ByClient) as server:
        for client in ["10.0.0.1"] * 3 + ["10.0.0.2"]:
            assert (await server.ask("a.test", "TXT", client=client)).values == [f'"<{client}>"']
            await server.ask("a.test", client=client)
        assert len(server.plugin("backend").asked) == 1


def test_it_takes_no_options():
    assert "metadata has no option 'zone'" in refusal_of("metadata {\nzone test\n}")
