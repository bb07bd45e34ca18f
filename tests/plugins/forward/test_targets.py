"""Upstreams from resolv.conf and from host names."""

import asyncio
from functools import partial

import pytest

from corepy import ConfigError, FileWatch, Plugin
from corepy.testing import Harness
from corepy_plugins.forward import targets, upstreams
from tests.support.descriptors import no_descriptors
from tests.support.editing import until_answered
from tests.support.forwarding import forward
from tests.support.upstream import answering, failing


@pytest.fixture
def nameservers(upstream, monkeypatch):
    """Servers on 127.0.0.11 and .12. resolv.conf cannot name a port, so theirs stands for 53."""
    first = upstream(answering("192.0.2.11"), host="127.0.0.11")
    upstream(answering("192.0.2.12"), host="127.0.0.12", port=first.port)
    monkeypatch.setitem(targets._PORTS, "dns", first.port)
    monkeypatch.setattr(upstreams, "RECHECK_SECONDS", 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_resolv_conf_as_people_save_it(nameservers, tmp_path, encoding):
    text = "nameserver\t127.0.0.11 # a\r\n;nameserver 127.0.0.13\r\nnameserver x\r\nnameserver\r\n"
    text += "nameserver 127.0.0.11\r\noptions ndots:5\r\n nameserver 127.0.0.12"
    (path := tmp_path / "resolv.conf").write_bytes(text.encode(encoding))
    async with Harness(forward(path, options="policy round_robin")) as corepy:
        answers = [(await corepy.ask("a.test")).values[0] for _ in range(4)]
    assert answers == ["192.0.2.11", "192.0.2.12"] * 2


async def test_resolv_conf_is_followed_and_the_last_good_one_kept(nameservers, tmp_path, caplog):
    (path := tmp_path / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    async with Harness(forward(path)) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.11"]
        for spoil in (lambda: path.write_text("names"), lambda: path.write_text("\0"), path.unlink):
            caplog.clear()
            spoil()
            while "its last nameservers stay in use" not in caplog.text:
                assert (await corepy.ask("a.test")).values == ["192.0.2.11"]
        path.write_text("nameserver 127.0.0.12\n")
        await until_answered(corepy, "a.test", ["192.0.2.12"])


async def test_half_of_an_address_in_resolv_conf_is_not_asked(nameservers, tmp_path, monkeypatch):
    monkeypatch.setattr(FileWatch, "UNFINISHED_SECONDS", 1000)
    (path := tmp_path / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    async with Harness(forward(path)) as corepy:
        path.write_text("nameserver 127.0.0.121\n"[:-2])
        assert (await corepy.ask("a.test")).values == ["192.0.2.11"]


async def test_a_host_name_is_resolved_at_start_and_at_each_reload(nameservers, upstream):
    resolver = upstream(answering("127.0.0.11"))
    async with Harness(forward("dns.test", options=f"resolver {resolver}")) as corepy:
        assert (await corepy.ask("a.test")).values == ["192.0.2.11"]
        assert {asked.name for asked in resolver.queries} == {"dns.test."}
        resolver.script = answering("127.0.0.12")
        assert await corepy.reload()
        assert (await corepy.ask("a.test")).values == ["192.0.2.12"]
        resolver.script = failing("NXDOMAIN")
        assert not await corepy.reload()
        assert (await corepy.ask("a.test")).values == ["192.0.2.12"]


async def test_a_failed_reload_leaves_the_upstreams_as_they_were(nameservers, upstream):
    class Broken(Plugin):
        name, after = "broken", "forward"

        async def start(self):
            raise OSError("no")

    resolver = upstream(answering("127.0.0.11"))
    corefile = partial(forward, "dns.test", options=f"resolver {resolver}")
    async with Harness(corefile(), Broken) as corepy:
        resolver.script = answering("127.0.0.12")
        assert not await corepy.reload(corefile(plugins="broken"))
        assert (await corepy.ask("a.test")).values == ["192.0.2.11"]


async def test_a_resolv_conf_that_could_not_be_read_is_read_again(nameservers, tmp_path, caplog):
    (path := tmp_path / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    async with Harness(forward(path, options="max_idle_conns 1")) as corepy:
        await corepy.ask("a.test")
        path.write_text("nameserver 127.0.0.12\n")
        with no_descriptors():
            while "Too many open files" not in caplog.text:
                await corepy.ask("a.test")
            await corepy.ask("a.test")
        assert caplog.text.count("Too many open files") == 1
        await until_answered(corepy, "a.test", ["192.0.2.12"])


async def test_a_host_name_with_only_an_ipv6_address(upstream):
    server = upstream(host="::1")
    resolver = upstream(lambda asked: asked.reply(*["::1"] * (asked.type == "AAAA")))
    async with Harness(forward(f"dns.test:{server.port}", options=f"resolver {resolver}")) as c:
        assert (await c.ask("a.test")).values == ["192.0.2.1"]


async def test_a_host_name_that_does_not_resolve_stops_the_start(upstream):
    corefile = forward("dns.test", options=f"resolver {upstream(failing('NXDOMAIN'))}")
    with pytest.raises(ConfigError, match=r"Corefile:3.*failed to resolve 'dns.test'"):
        await Harness(corefile).__aenter__()


async def test_without_a_resolver_the_system_is_asked(upstream):
    # No query leaves for localhost (RFC 6761).
    async with Harness(forward(f"localhost:{upstream().port}")) as corepy:
        replies = await asyncio.gather(*(corepy.ask(f"{n}.test") for n in range(4)))
    assert [reply.values for reply in replies] == [["192.0.2.1"]] * 4
