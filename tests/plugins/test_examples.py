import asyncio
import shutil
import socket
import sqlite3
import subprocess
from contextlib import AsyncExitStack, closing
from pathlib import Path

import pytest
import redis

from corepy import ConfigError
from corepy.testing import Harness
from corepy.zone import backend
from tests.lab import objects
from tests.support.editing import until_answered, until_logged
from tests.support.needs import needs
from tests.support.server import eventually, free_port

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def corefile(example, *more):
    """The directives in the example's docstring, in a block."""
    usage = (EXAMPLES / example).read_text().split('"""')[1].partition("\n\n")[2]
    return "\n".join([". {", "bind 127.0.0.1", usage, *more, "}"])


def test_each_is_under_60_lines():
    sizes = [len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")]
    assert len(sizes) >= 5
    assert max(sizes) < 60


async def test_blocklist():
    Path("blocked.txt").write_bytes("# ads\r\nAds.Example  # all of it\r\n".encode("utf-8-sig"))
    async with Harness(corefile("blocklist.py", "whoami")) as server:

        async def blocked():
            names = ["ads.example", "x.y.ads.example", "roads.example", "example"]
            return [name for name in names if (await server.ask(name)).rcode == "NXDOMAIN"]

        assert [await blocked() for _ in range(3)] == [["ads.example", "x.y.ads.example"]] * 3
        Path("blocked.txt").write_text("roads.example\nbad..name")
        assert not await server.reload()
        Path("blocked.txt").write_text("roads.example")
        assert await server.reload()
        assert await blocked() == ["roads.example"]


async def test_sqlite():
    text = corefile("sqlite_records.py", "cache", "hosts {\n192.0.2.7 old.corp.example a.test\n}")
    with pytest.raises(ConfigError, match=r"cannot use .*records\.db"):
        await Harness(text).__aenter__()
    with closing(sqlite3.connect("records.db", isolation_level=None)) as database:
        database.executescript("""
            CREATE TABLE records (name, ttl, type, data);
            INSERT INTO records VALUES ('Web.corp.example', 30, 'A', '192.0.2.1'),
                ('www.corp.example.', 30, 'CNAME', 'web.corp.example.'),
                ('a.test', 30, 'A', '192.0.2.2')""")
        async with Harness(text) as server:
            found = await server.ask("www.corp.example")
            assert found.values == ["web.corp.example.", "192.0.2.1"]
            assert (await server.ask("web.corp.example", "MX")).rcode == "NOERROR"
            for passed_on in ("old.corp.example", "a.test"):
                assert (await server.ask(passed_on)).values == ["192.0.2.7"]
            database.execute("UPDATE records SET data = '192.0.2.3' WHERE type = 'A'")
            assert (await server.ask("web.corp.example")).values == ["192.0.2.3"]
            assert await server.reload(text.replace("fallthrough", ""))
            denial = await server.ask("old.corp.example")
            assert denial.rcode == "NXDOMAIN" and " SOA " in denial.authority[0]
            database.execute("INSERT INTO records VALUES ('*.a.old.corp.example', 9, 'txt', 'hi')")
            assert (await server.ask("old.corp.example")).rcode == "NOERROR"
            assert (await server.ask("x.a.old.corp.example", "TXT")).values == ['"hi"']
            for pattern in ("_ld", "%"):
                assert (await server.ask(f"{pattern}.corp.example")).rcode == "NXDOMAIN"


@needs("redis-server")
async def test_redis_follows_notifications_and_outlasts_a_restart(monkeypatch, caplog):
    port, running = free_port(), []
    store = redis.Redis("127.0.0.1", port, password="s3cret-of-the-test")

    def start():
        flags = f"--bind 127.0.0.1 --port {port} --requirepass s3cret-of-the-test --appendonly yes"
        running.append(subprocess.Popen(["redis-server", *flags.split()]))

    async def add(line):
        await asyncio.to_thread(eventually, lambda: listens(port))
        await asyncio.to_thread(store.sadd, "dns:corp.example", line)

    def stop():
        running[-1].terminate()
        running[-1].wait()

    monkeypatch.setenv("REDIS_PASSWORD", "s3cret-of-the-test")
    monkeypatch.setattr(backend, "RETRY_SECONDS", 0.05)
    # Only notifications can bring the edits.
    source = Path("redis_records.py")
    source.write_text(source.read_text().replace("poll_seconds = 30", "poll_seconds = 3000"))
    text = corefile("redis_records.py", "cache").replace("6379", str(port))
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(Harness(text))
        assert (await server.ask("a.corp.example")).rcode == "SERVFAIL"
        start()
        stack.callback(stop)
        stack.callback(store.close)
        for number in (1, 2):
            await add(f"*.first{number}.corp.example 300 A 192.0.2.1")
            await until_answered(server, f"a.first{number}.corp.example", ["192.0.2.1"])
            async with asyncio.timeout(30):
                while server.plugin("redis").troubles() or not store.pubsub_numpat():
                    await asyncio.sleep(0.02)
            name = f"next{number}.corp.example"
            assert (await server.ask(name)).rcode == "NXDOMAIN"
            await add(f"{name} 300 A 192.0.2.2")
            await until_answered(server, name, ["192.0.2.2"])
            if number == 1:
                caplog.clear()
                stop()
                assert await server.reload()
                await until_logged(caplog, "its last good records stay")
                assert (await server.ask(name)).values == ["192.0.2.2"]
                start()
        stop()
        start()  # and once under a plugin that is listening
        await add("last.corp.example 300 A 192.0.2.3")
        await until_answered(server, "last.corp.example", ["192.0.2.3"])
    assert "s3cret" not in caplog.text


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_by_namespace(serve, cluster):
    names = {"staging": cluster.new_namespace(), "shop": cluster.new_namespace()}
    kubernetes = f"kubernetes cluster.local {{\nkubeconfig {cluster.reader_kubeconfig}\n}}"
    text, addresses = corefile("by_namespace.py"), {}
    for word, namespace in names.items():
        text = text.replace(word, namespace)
        cluster.api.create(service := objects.service(f"{namespace}/db", "", "sql:5432"))
        addresses[word] = cluster.api.get(service)["spec"]["clusterIP"]
    cluster.api.create(objects.pod(f"{names['staging']}/app", "127.0.54.1"))
    server = serve(text.removesuffix("}") + f"cache\n{kubernetes}\n}}")
    eventually(lambda: addresses["staging"] in server.values("db.internal", source="127.0.54.1"))
    for _ in range(3):
        assert addresses["shop"] in server.values("db.internal", source="127.0.54.2")
        assert addresses["staging"] in server.values("db.internal", source="127.0.54.1")


async def test_no_rebinding():
    outside = ["a.test. 60 A 10.0.0.1", "a.test. 60 A 192.0.2.1", "a.test. 60 AAAA ::ffff:10.0.0.1"]
    own = "hosts {\n 10.0.0.2 own.test\n fallthrough\n}"
    text = corefile("no_rebinding.py", "cache", own, "forward . 127.0.0.1:9")
    async with Harness(text, upstream=outside) as server:
        for _ in range(3):
            assert (await server.ask("a.test")).values == ["192.0.2.1"]
            assert (await server.ask("a.test", "AAAA")).values == []
            assert (await server.ask("own.test")).values == ["10.0.0.2"]
        assert server.metric("coredns_cache_hits_total") == 6
