import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.backend import Backend

ADDRESSES = [f"b.test. 5 IN A 192.0.2.{n}" for n in (1, 2, 130)]
ALIAS = "a.test. 5 IN CNAME b.test."
MAIL = [f"a.test. 5 IN MX 10 mx{n}.test." for n in range(3)]


async def replies(directive, records):
    async with Harness(f". {{\n {directive}\n backend\n}}", Backend) as server:
        server.plugin("backend").answer = lambda request: request.reply(records)
        return [(await server.ask("a.test")).answer for _ in range(100)][5:]


@pytest.mark.parametrize("records", [[ALIAS, *ADDRESSES], [*ADDRESSES, ALIAS], [ALIAS, *MAIL]])
async def test_each_record_gets_to_be_first_behind_the_alias(records):
    answers = await replies("loadbalance", records)
    assert all(answer[0] == ALIAS and sorted(answer) == sorted(records) for answer in answers)
    assert {answer[1] for answer in answers} == set(records) - {ALIAS}


async def test_without_it_the_order_stays():
    assert all(answer == ADDRESSES for answer in await replies("", ADDRESSES))


async def test_prefer():
    answers = await replies("loadbalance round_robin {\n prefer 192.0.2.128/25\n}", ADDRESSES)
    assert {answer[0] for answer in answers} == {ADDRESSES[2]}
    assert {answer[1] for answer in answers} == set(ADDRESSES[:2])


def test_weighted_is_refused_by_name():
    with pytest.raises(ConfigError, match="does not support the weighted policy"):
        load_configuration("Corefile", ". {\n loadbalance weighted w\n}")
