import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from corepy import ConfigError
from corepy.testing import Harness
from tests.lab import objects
from tests.support.server import eventually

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
            assert (await server.ask("web.corp.example")).values == ["192.0.2.1"]
            server.skip(31)
            assert (await server.ask("web.corp.example")).values == ["192.0.2.3"]
            assert await server.reload(text.replace("fallthrough", ""))
            assert (await server.ask("old.corp.example")).rcode == "NXDOMAIN"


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
