import random

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.backend import Backend
from tests.support.forwarding import soon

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


async def test_prefer_in_a_large_reply():
    records = [f"a.test. 5 IN A 10.0.{n // 200}.{n % 200}" for n in range(600)]
    async with Harness(". {\n loadbalance {\n prefer 10.0.2.7\n}\n backend\n}", Backend) as server:
        server.plugin("backend").answer = lambda request: request.reply(records)
        first, second = [(await server.ask("a.test", tcp=True)).answer for _ in range(2)]
    assert first[0] == second[0] == "a.test. 5 IN A 10.0.2.7"
    assert first != second
    assert sorted(first) == sorted(records)


@pytest.mark.replay("either")
async def test_weights_choose_the_first_address_and_follow_their_file(tmp_path, caplog):
    file = tmp_path / "weights"
    file.write_bytes("# hosts\r\nB.test\r\n192.0.2.1\t8\r\n192.0.2.2 3".encode("utf-8-sig"))
    corefile = f". {{\n loadbalance weighted {file} {{\n reload 10ms\n}}\n backend\n}}"
    random.seed(1)
    async with Harness(corefile, Backend) as server:
        server.plugin("backend").answer = lambda request: request.reply(ALIAS, ADDRESSES)

        async def twelfths():
            firsts = [(await server.ask("a.test")).answer[1] for _ in range(1200)]
            return [round(firsts.count(record) / 100) for record in ADDRESSES]

        assert await twelfths() == [8, 3, 1]
        with caplog.at_level("INFO"):
            file.write_text("b.test\n192.0.2.130 10\n")
            await soon(lambda: "again" in caplog.text)
            file.write_text("b.test\n192.0.2.130 0\n")
            await soon(lambda: f"{file}:2: " in caplog.text)
        assert await twelfths() == [1, 1, 10]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("192.0.2.1 3", "w:1: no line above it names a domain"),
        ("a.test\n192.0.2.1", "w:2: the address 192.0.2.1 has no weight"),
        ("a.test\n\nb.test 3", "w:3: 'b.test' is not an IP address"),
        ("a.test\n192.0.2.1 256", "w:2: .*256"),
        ("a.test\n192.0.2.1 2 3", "w:2: the line has more than two words"),
    ],
)
def test_check_finds_a_bad_line_of_weights(tmp_path, text, error):
    (tmp_path / "w").write_text(text)
    with pytest.raises(ConfigError, match=error):
        load_configuration(
            "Corefile", f". {{\n loadbalance weighted {tmp_path}/w\n}}", checking=True
        )


async def test_a_missing_weight_file_stops_the_start_only_if_it_is_never_read_again(tmp_path):
    assert await replies(f"loadbalance weighted {tmp_path}/w", ADDRESSES)
    with pytest.raises(ConfigError, match="cannot read"):
        await replies(f"loadbalance weighted {tmp_path}/w {{\n reload 0s\n}}", ADDRESSES)
