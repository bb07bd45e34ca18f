"""A backend supplies records, and gets the answers of `file`."""

import asyncio
import random
import threading
from pathlib import Path

import dns.message
import pytest

from corepy import Backend, ConfigError, Record, load_configuration, make_query, parse_record
from corepy.testing import Harness
from corepy.zone import backend, rows
from corepy_plugins.control.api.trace import warnings_of
from tests.support.editing import until_answered, until_logged

SOA = "z.test. 300 SOA ns.z.test. admin.z.test. 7 7200 3600 1209600 60"
WWW = "www.z.test. 300 A 192.0.2.1"
TRANSFER = "transfer {\nto *\n}"


class Store:
    def __init__(self):
        self.lines, self.asked, self.events = [WWW], [], asyncio.Queue()

    def read(self, what):
        self.asked.append(what)
        if isinstance(self.lines, Exception):
            raise self.lines
        return self.lines

    def owners(self, what):
        return [(line.split()[0].lower(), line) for line in self.read(what)]


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backend, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(Base, "store", store := Store(), raising=False)
    return store


class Base(Backend):
    name, poll_seconds = "store", 1000


class Whole(Base):
    async def load(self, zone):
        return self.store.read(zone)


class ByName(Base):
    async def find(self, name):
        return [line for owner, line in self.store.owners(name) if owner == name]

    async def has_children(self, name):
        return any(owner.endswith(f".{name}") for owner, _ in self.store.owners(name))


class Both(Whole, ByName):
    pass


def following(cls):
    class Following(cls):
        async def follow(self):
            while True:
                self.changed()
                if error := await self.store.events.get():
                    raise error

    return Following


def running(cls, *more, directive="store z.test"):
    return Harness("\n".join([". {", directive, *more, "}"]), cls)


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.005)


async def transferred(server):
    packets = await server.send(make_query("z.test", 252).data, tcp=True)
    messages = [dns.message.from_wire(x, xfr=True, one_rr_per_rrset=True) for x in packets]
    return [rrset.to_text() for message in messages for rrset in message.answer]


# The same replies as from a file.

TYPES = ["A", "AAAA", "CNAME", "DNAME", "DS", "MX", "NS", "SOA", "SRV", "TXT"]


def random_name(chance, labels="abc*"):
    return "".join(f"{x}." for x in chance.choices(labels, k=chance.randint(0, 3))) + "z.test."


def random_zone(chance):
    lines = [SOA, f"z.test. 300 NS {random_name(chance, 'abc')}"]
    for number in range(chance.randint(0, 30)):
        target = chance.choice([*(random_name(chance, "abc") for _ in range(5)), "out.test."])
        kinds = {
            f"A 192.0.2.{number}": 6,
            f"AAAA 2001:db8::{number}": 2,
            f"TXT text{number}": 1,
            f"CNAME {target}": 5,
            f"MX {number} {target}": 3,
            f"SRV 0 {number} 80 {target}": 1,
            f"NS {target}": 1.5,
            f"DNAME {target}": 0.5,
            f"DS {number} 13 2 {'ab' * 32}": 0.5,
        }
        (data,) = chance.choices(list(kinds), list(kinds.values()))
        if (name := random_name(chance)) != "z.test." or "NAME" not in data:
            lines.append(f"{chance.choice([name, name.upper()])} {number + 1} {data}")
    return lines


@pytest.mark.replay("either")
@pytest.mark.parametrize("seed", range(12))
async def test_a_random_zone_gets_the_same_replies_as_from_file(seed, store):
    chance = random.Random(seed)
    store.lines = random_zone(chance)
    Path("db").write_text("\n".join(store.lines))
    asked = [(x.split()[0], x.split()[2]) for x in store.lines]
    asked += [(random_name(chance, "abcd*"), chance.choice(TYPES)) for _ in range(100)]
    asked += [(name, "MX") for name, _ in asked[:40]]
    options = " z.test {\nfallthrough c.z.test\n}"
    rest = TRANSFER, "whoami", 'template IN A out.test {\nanswer "out.test. 5 A 10.0.0.1"\n}'
    replies = []
    for cls, directive in ((Whole, "file db"), (Whole, "store"), (Both, "store")):
        async with running(cls, *rest, directive=directive + options) as server:
            replies.append([(x, await server.ask(*x, tcp=True)) for x in asked])
            replies[-1].append(await transferred(server))
    assert len(replies[0][-1]) == len(store.lines) + 1
    assert replies[1] == replies[0]
    assert replies[2] == replies[0]


@pytest.mark.parametrize("cls", [Whole, Both])
async def test_a_store_without_an_soa_gets_one(cls):
    async with running(cls, TRANSFER) as server:
        denial, apex = await server.ask("none.z.test"), await server.ask("z.test")
        assert (denial.rcode, apex.rcode) == ("NXDOMAIN", "NOERROR")
        assert denial.authority[0].startswith("z.test. 30 IN SOA ns.dns.z.test. hostmaster.z.test.")
        assert [line.split()[3] for line in await transferred(server)] == ["SOA", "A", "SOA"]
    hosts = "hosts /dev/null {\n192.0.2.9 z.test\n}"
    async with running(cls, hosts, directive="store z.test {\nfallthrough\n}") as server:
        assert (await server.ask("z.test")).values == ["192.0.2.9"]


async def test_a_long_name_costs_no_more_than_the_zone_is_deep(store):
    async with running(ByName) as server:
        store.asked.clear()
        assert (await server.ask("a." * 100 + "z.test")).rcode == "NXDOMAIN"
        assert set(store.asked) == {"z.test.", "a.z.test.", "*.z.test."}


# Changes.


@pytest.mark.parametrize("cls", [Whole, ByName])
async def test_a_change_voids_the_cache_and_raises_the_serial(cls, store):
    async with running(following(cls), "cache 3600") as server:
        await asyncio.sleep(0.05)
        (before,) = (await server.ask("z.test", "SOA")).values
        assert (await server.ask("new.z.test")).rcode == "NXDOMAIN"
        store.lines = [WWW, "new.z.test. 300 A 192.0.2.2"]
        for _ in range(3):
            assert (await server.ask("new.z.test")).rcode == "NXDOMAIN"
        store.events.put_nowait(None)
        await until_answered(server, "new.z.test", ["192.0.2.2"])
        (after,) = (await server.ask("z.test", "SOA")).values
        assert int(after.split()[2]) > int(before.split()[2])


async def test_found_answers_are_cached_only_while_changes_are_followed(store, caplog, monkeypatch):
    monkeypatch.setattr(backend, "RETRY_SECONDS", 1000)
    async with running(following(ByName), "cache 3600") as server:
        assert (await server.ask("www.z.test")).values == ["192.0.2.1"]
        store.events.put_nowait(OSError("the line is cut"))
        await until_logged(caplog, "cannot follow changes: OSError: the line is cut")
        for address in ("192.0.2.2", "192.0.2.3", "192.0.2.4"):
            store.lines = [f"www.z.test. 300 A {address}"]
            assert (await server.ask("www.z.test")).values == [address]


async def test_follow_runs_again_and_what_it_missed_is_read(store):
    async with running(following(Whole)) as server:
        await asyncio.sleep(0.05)
        store.lines = ["www.z.test. 300 A 192.0.2.2"]
        store.events.put_nowait(OSError())
        await until_answered(server, "www.z.test", ["192.0.2.2"])
        assert warnings_of(server.configuration) == []


async def test_polling_finds_a_change_and_keeps_the_serial_without_one(store, monkeypatch):
    monkeypatch.setattr(Base, "poll_seconds", 0.01)
    store.lines = [WWW, "b.z.test. 300 A 192.0.2.3"]
    async with running(Whole) as server:
        soa = (await server.ask("z.test", "SOA")).values
        store.lines.reverse()
        await until(lambda: len(store.asked) > 3)
        assert await server.reload() and (await server.ask("z.test", "SOA")).values == soa
        store.lines = ["www.z.test. 300 A 192.0.2.2"]
        await until_answered(server, "www.z.test", ["192.0.2.2"])


@pytest.mark.parametrize("cls", [Whole, Both])
async def test_secondaries_are_told_of_a_change(cls, store, monkeypatch):
    async with running(following(cls), TRANSFER) as server:
        await asyncio.sleep(0.05)
        monkeypatch.setattr(server.plugin("transfer"), "notify", (told := []).append)
        store.lines = []
        store.events.put_nowait(None)
        await until(lambda: told == ["z.test."])
        assert len(await transferred(server)) == 2


# Failures.


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (ConnectionError("refused"), "ConnectionError: refused (at "),
        (ConfigError("db", 1, "it is gone"), "it is gone"),
        (["www.z.test. 300 A 192.0.2"], "bad record 'www.z.test. 300 A 192.0.2'"),
        ([WWW.encode()], "load gave bytes"),
        (None, "load gave NoneType"),
    ],
)
async def test_the_last_good_zone_outlasts_failures_and_reloads(damage, said, store, caplog):
    async with running(Whole) as server:
        store.lines = damage
        assert await server.reload()
        await until(lambda: len(store.asked) > 3)
        assert (await server.ask("www.z.test")).values == ["192.0.2.1"]
        assert caplog.text.count(said) == 1 and said in warnings_of(server.configuration)[0]
        store.lines = ["www.z.test. 300 A 192.0.2.2"]
        await until_answered(server, "www.z.test", ["192.0.2.2"])
        assert warnings_of(server.configuration) == []


@pytest.mark.parametrize("cls", [Whole, ByName])
async def test_a_store_that_is_away_at_the_start_gets_servfail_and_no_fall_through(cls, store):
    store.lines = ConnectionError()
    async with running(
        cls, "cache", "whoami", directive="store z.test {\nfallthrough\n}"
    ) as server:
        assert (await server.ask("www.z.test")).rcode == "SERVFAIL"
        assert (await server.ask("other.test")).rcode == "NOERROR"
        store.lines = [WWW]
        await until_answered(server, "www.z.test", ["192.0.2.1"])


async def test_a_store_that_hangs_holds_up_neither_the_start_nor_the_next_try(store, monkeypatch):
    monkeypatch.setattr(backend, "FIRST_READING_SECONDS", 0.01)
    monkeypatch.setattr(backend, "_LONGEST_PAUSE", 0.01)
    monkeypatch.setattr(rows, "CALL_SECONDS", 0.2)

    class Hanging(Base):
        async def load(self, zone):
            lines = store.read(zone)
            await asyncio.sleep(1000 * (len(store.asked) == 1))
            return lines

    async with running(Hanging) as server:
        await until_answered(server, "www.z.test", ["192.0.2.1"])


async def test_find_must_give_only_the_name_that_it_was_asked_for(caplog):
    class Eager(ByName):
        def find(self, name):
            return None if name == "z.test." else "*.z.test. 5 A 192.0.2.1"

    async with running(Eager) as server:
        assert (await server.ask("a.z.test")).rcode == "SERVFAIL"
    assert "find('a.z.test.') gave a record of *.z.test." in caplog.text


@pytest.mark.parametrize(
    ("line", "said"),
    [("www 5 A 192.0.2.5", "such as www.; write each"), (f"sub.{SOA}", "name that zone")],
)
async def test_what_is_left_out_is_said(line, said, store, caplog):
    store.lines = [SOA, WWW, line]
    async with running(Whole) as server:
        assert (await server.ask("z.test", "SOA")).answer == [str(parse_record(SOA))]
    assert said in caplog.text


async def test_one_store_may_hold_nested_zones(store, caplog):
    store.lines = [SOA, f"sub.{SOA}", "sub.z.test. 5 NS ns.z.test.", "a.sub.z.test. 5 A 192.0.2.5"]
    for cls in (Whole, ByName):
        async with running(cls, directive="store z.test sub.z.test") as server:
            assert (await server.ask("a.sub.z.test")).values == ["192.0.2.5"]
            assert (await server.ask("a.z.test")).authority[0].startswith("z.test. ")
            assert (await server.ask("b.sub.z.test")).authority[0].startswith("sub.z.test. ")
    assert "left out" not in caplog.text


# What an author may write.


async def test_every_kind_of_function_will_do():
    threads = set()

    class Plain(Base):
        def load(self, zone):
            threads.add(threading.current_thread())
            yield Record.of_address("WWW.z.test", 5, "192.0.2.1")

    class Streaming(Base):
        async def load(self, zone):
            yield WWW

    for cls in (Plain, Streaming):
        async with running(cls) as server:
            assert (await server.ask("www.z.test")).values == ["192.0.2.1"]
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize(
    ("members", "directive", "said"),
    [
        ({}, "store", "supplies no records"),
        ({"find": ByName.find}, "store", "give it has_children"),
        ({"load": Whole.load, "follow": lambda self: None}, "store", "follow is not async"),
        ({"load": Whole.load, "__init__": lambda self, x: None}, "store", "call super"),
        ({"load": Whole.load, "arguments": "URL"}, "store", r"write: store URL \[ZONES"),
        ({"load": Whole.load, "options": ["user"]}, "store {\nusr a\n}", "did you mean 'user'"),
    ],
)
def test_a_check_refuses_what_could_not_work(members, directive, said):
    cls = type("Mine", (Base,), members)
    with pytest.raises(ConfigError, match=said):
        load_configuration("Corefile", f". {{\n{directive}\n}}", checking=True, plugins=[cls])


def test_a_check_warns_of_a_transfer_without_load(store):
    text = f". {{\nstore\n{TRANSFER}\n}}"
    (warning,) = load_configuration("Corefile", text, checking=True, plugins=[ByName]).warnings
    assert "cannot be transferred" in warning and not store.asked


async def test_the_example_of_the_page():
    page = (Path(__file__).parents[2] / "docs/backends.md").read_text()
    Path("lab.py").write_text(page.split("```python\n")[1].split("```")[0])
    async with Harness("lab.test {\npython lab.py\nlab\n}") as server:
        assert (await server.ask("www.lab.test")).values == ["web.apps.lab.test.", "192.0.2.1"]
