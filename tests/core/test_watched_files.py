"""What is served ends up as the files finally are, however they were written."""

import asyncio
import os
import random
import shutil
import socket
import ssl
import sys
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import ed25519

from corepy import ConfigError, FileWatch, load_configuration
from corepy.corefile import watching
from corepy.kube.watch import from_manifests
from corepy.plugin.overlay import loading_with_overlay
from corepy.testing import Harness
from corepy_plugins import reload
from tests.support.editing import until_answered, until_logged
from tests.support.needs import needs
from tests.support.zones import zone_text

PLUGIN = """from corepy import Plugin
class Hello(Plugin):
    name, zones = "hello", ["python.test"]
    async def serve(self, request, next):
        return request.reply([f"{request.name} 5 A %s"])
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: %s\nspec:\n  clusterIP: %s\n"
KUBERNETES = ". {\nkubernetes cluster.local {\nmanifests %s\n}\n}\n"


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reload, "MIN_INTERVAL", 0)
    monkeypatch.setattr(from_manifests, "POLL_SECONDS", 0.02)


class FromFiles(Harness):
    """It reads the files Corefile and overlay, and reloads when asked to, as the process does."""

    def __init__(self):
        super().__init__("")
        Path("overlay").touch()

    def _load(self, host):
        return loading_with_overlay("Corefile", None, "overlay", port=53, host=host)

    async def __aenter__(self):
        await super().__aenter__()
        self.host = self.configuration.host
        self._reloads = asyncio.create_task(self._reload_on_request())
        return self

    async def __aexit__(self, *exception):
        self._reloads.cancel()
        await asyncio.wait([self._reloads])
        await super().__aexit__()

    async def _reload_on_request(self):
        while await self.host.woken.wait():
            self.host.woken.clear()
            self.host.reload_wanted = False
            await self.reload()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def inline(zone, address, more=""):
    return f"{zone} {{\n{more}hosts /dev/null {{\n{address} {zone}\n}}\n}}\n"


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.01)


async def values(server, name):
    return (await server.ask(name)).values


# The property.

BLOCKS = """import parts/*.conf
zone.test {
    file zone.db {
        reload 20ms
    }
}
auto.test {
    auto {
        directory zones
        reload 20ms
    }
}
hosts.test {
    hosts hosts {
        reload 20ms
    }
    loadbalance weighted weights {
        reload 20ms
    }
}
python.test {
    python hello.py
    hello
}
keys.test {
    tsig {
        secrets tsig.keys
    }
    dnssec {
        key file Kkeys.test
    }
    autopath search.conf
    forward . resolv.conf
}
cluster.local {
    kubernetes {
        manifests manifests
    }
}
tls://tls.test {
    tls cert.pem key.pem
    reload 20ms 0
}
"""
NAMES = [
    *(f"{x}.test" for x in ("corefile", "import", "overlay", "python")),
    *(f"{x}.test" for x in ("www.zone", "inc.zone", "www.a.auto", "www.hosts")),
    "web.default.svc.cluster.local",
]
AUTHORITY = trustme.CA()


def edition(number):
    """Every kind of watched file. An address that is cut short is still one, and serials stay."""
    address, issued = f"10.96.{number}.222", AUTHORITY.issue_cert(f"e{number}.test")
    signer = ed25519.Ed25519PrivateKey.from_private_bytes(secret := bytes([number]) * 32)
    public = b64encode(signer.public_key().public_bytes_raw()).decode()
    private = f"Private-key-format: v1.3\nAlgorithm: 15\nPrivateKey: {b64encode(secret).decode()}\n"
    return address, {
        "Corefile": inline("corefile.test", address) + BLOCKS,
        "parts/one.conf": inline("import.test", address),
        "overlay": inline("overlay.test", address),
        "zone.db": zone_text(more=f"$INCLUDE more.db\nwww A {address}"),
        "more.db": f"inc A {address}\n",
        "zones/db.a.auto.test": zone_text(more=f"www A {address}"),
        "hosts": f"10.0.0.1 other.hosts.test\n{address} www.hosts.test\n",
        "weights": f"www.hosts.test\n{address} 222\n",
        "hello.py": PLUGIN % address,
        "manifests/web.yaml": SERVICE % ("web", address),
        "tsig.keys": "".join(f'key "{x}{number}." {{ secret "{public}"; }};\n' for x in "ab"),
        "Kkeys.test.key": f"keys.test. IN DNSKEY 257 3 15 {public}\n",
        "Kkeys.test.private": private,
        "search.conf": f"search e{number}.keys.test python.test\n",
        "resolv.conf": f"nameserver 127.0.{number}.222\n",
        "cert.pem": issued.cert_chain_pems[0].bytes().decode(),
        "key.pem": issued.private_key_pem.bytes().decode(),
    }


def writing(path, text, chance):
    """Yields between the steps of one way to write a file."""
    way = chance.choice(["truncate", "truncate", "delete", "overwrite", "rename"])
    if way == "delete":
        path.unlink()
        yield
    target = path.with_name("..draft" + path.name) if way == "rename" else path
    line_ends = [at + 1 for at, char in enumerate(text) if char == "\n"]
    cuts = {0, len(text) - 2, chance.choice(line_ends), chance.randrange(len(text))}
    cuts = sorted(chance.sample(sorted(cuts), chance.randint(1, len(cuts))))
    with target.open("r+" if way == "overwrite" else "w") as file:
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            file.write(text[start:end])
            file.flush()
            yield
        file.truncate()
    target.replace(path)


def offers_certificate(server, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    AUTHORITY.configure_trust(context)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=name)
    serving = server.plugin("tls").context(("dot",)).wrap_bio(up, down, server_side=True)
    with suppress(ssl.SSLCertVerificationError):
        for side in (client, serving):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()
        return True
    return False


async def differences(server, number, address, files):
    try:
        wrong = [name for name in NAMES if await values(server, name) != [address]]
        weights = server.plugin("loadbalance")._weights.weights
        (upstreams := server.plugin("forward")._forwarders[0]._shared).recheck()
        public = "".join((await server.ask("keys.test", "DNSKEY")).values).replace(" ", "")
        right = {
            "weights": weights == {("www.hosts.test.", socket.inet_aton(address)): 222},
            "certificate": offers_certificate(server, f"e{number}.test"),
            "tsig": server.plugin("tsig").key_names == {f"a{number}.", f"b{number}."},
            "dnssec": public.endswith(files["Kkeys.test.key"].split()[-1]),
            "autopath": server.plugin("autopath")._search_path(None)[:2]
            == [f"e{number}.keys.test.", "python.test."],
            "forward": [x.host for x in upstreams._known] == [f"127.0.{number}.222"],
        }
        return wrong + [kind for kind, is_right in right.items() if not is_right]
    except (KeyError, IndexError, ValueError) as error:  # a Corefile that was cut off is running
        return [repr(error)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "3"))))
async def test_files_written_in_pieces_with_reloads_between_end_as_written(seed, monkeypatch):
    # Far too short to matter, so that every half-written state can be read.
    for name in ("SETTLE_SECONDS", "UNFINISHED_SECONDS", "EMPTY_SECONDS"):
        monkeypatch.setattr(FileWatch, name, 0.001)
    chance = random.Random(seed)
    write(edition(1)[1])
    async with FromFiles() as server:
        for number in (2, 3):
            address, files = edition(number)
            writers = [writing(Path(name), text, chance) for name, text in files.items()]
            while writers:
                if chance.random() < 0.2:
                    server.host.request_reload()
                await asyncio.sleep(chance.choice([0, 0, 0.01, 0.05]))
                await differences(server, number, address, files)
                if next(writer := chance.choice(writers), "done"):
                    writers.remove(writer)
            with suppress(TimeoutError):
                async with asyncio.timeout(30):
                    while await differences(server, number, address, files):
                        await asyncio.sleep(0.02)
            assert await differences(server, number, address, files) == []


# When a file may be read.


@pytest.mark.parametrize(
    ("before", "after", "seconds"),
    [
        (b"a\n", b"b\n", 100),
        (b"a\n", b"b\r\n", 100),
        (b"a\n", "b\n".encode("utf-16"), 100),
        (b"aa", b"bb", 100),
        (b"a\n", b"bb", 200),
        (b"a\n", None, 200),
        (b"a\n", b"", 300),
        (None, b"", 100),
    ],
)
def test_a_file_that_looks_unfinished_waits_longer(before, after, seconds, monkeypatch):
    for name, value in {"SETTLE": 100, "UNFINISHED": 200, "EMPTY": 300}.items():
        monkeypatch.setattr(FileWatch, f"{name}_SECONDS", value)
    path, watch = Path("file"), FileWatch()
    if before:
        path.write_bytes(before)
    watch.note(path)
    path.unlink(missing_ok=True)
    if after is not None:
        path.write_bytes(after + after)
    assert seconds - 50 < watch.wait([path]) <= seconds


def test_a_file_read_in_the_tick_of_its_last_write_is_read_again(monkeypatch):
    """The next write may leave the same stamp."""
    monkeypatch.setattr(watching, "file_stamp", lambda path: (1, 5, 7, 7))
    monkeypatch.setattr(watching, "time_ns", lambda: 8)
    watch = FileWatch()
    watch.note(path := Path("file"))
    monkeypatch.setattr(watching, "time_ns", lambda: 10**9)
    assert watch.wait([path]) == 0
    watch.note(path)
    assert watch.wait([path]) is None


async def test_a_file_rewritten_while_it_was_loaded_counts_as_changed():
    write({"Corefile": ". {\nwhoami\n}\n"})
    sources = load_configuration("Corefile").sources
    Path("Corefile").unlink()
    write({"Corefile": ". {\nwhoami\n}\n"})
    os.utime("Corefile", (1, 1))
    assert not await sources.changed()
    sources.finish()
    assert await sources.changed()


# The Corefile.

RELOAD = "reload.test {\nreload 20ms 0\n}\n"


@pytest.mark.parametrize("cut", ["a.test {\nhosts /dev/null {\n}\n", "a.test {\n}\nb.te"])
async def test_a_reload_refuses_a_corefile_that_ends_early(cut, caplog):
    async with Harness(inline("a.test", "10.0.0.1")) as server:
        assert not await server.reload(cut)
        assert "Corefile:" in caplog.text and await values(server, "a.test") == ["10.0.0.1"]
    async with Harness(cut) as server:
        assert await server.reload("# It has always ended so.\n" + cut)


@pytest.mark.parametrize(
    "rest", [inline("a.test", "10.0.0.3") + RELOAD, inline("a.test", "10.0.0.2") + ". {\n}\n"]
)
async def test_a_corefile_cut_off_before_reload_is_still_followed(rest):
    write({"Corefile": inline("a.test", "10.0.0.1") + RELOAD})
    async with FromFiles() as server:
        write({"Corefile": inline("a.test", "10.0.0.2")})
        await until_answered(server, "a.test", ["10.0.0.2"])
        write({"Corefile": rest})
        await until(lambda: len(server.configuration.blocks) == 2)


async def test_without_reload_an_edit_is_not_loaded(monkeypatch):
    looks, is_wanted = [], reload._Watcher._is_wanted
    write({"Corefile": inline("a.test", "10.0.0.1") + RELOAD})
    async with FromFiles() as server:
        write({"Corefile": inline("a.test", "10.0.0.2")})
        await until_answered(server, "a.test", ["10.0.0.2"])
        monkeypatch.setattr(reload._Watcher, "_is_wanted", lambda x: looks.append(is_wanted(x)))
        write({"Corefile": inline("a.test", "10.0.0.3")})
        await until(lambda: looks)
        assert not any(looks)


async def test_an_edit_that_needs_a_half_written_file_is_loaded_once_that_is_whole(monkeypatch):
    monkeypatch.setattr(reload, "_MAX_LOOKS", 10**9)
    write({"Corefile": RELOAD, "db": "@ SOA ns"})
    async with FromFiles() as server:
        write({"Corefile": RELOAD + "z.test {\nfile db\n}\n"})
        await until(lambda: server.host.sources.failure)
        watcher = server.host._file_watcher.get_coro().cr_frame.f_locals["self"]
        watcher._retry_after = 10**9  # so that only the file's change can bring the retry
        write({"db": zone_text(more="www A 10.0.0.1")})
        await until_answered(server, "www.z.test", ["10.0.0.1"])


async def test_a_failure_with_no_file_to_blame_is_retried_and_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(sys, "tries", tries := [], raising=False)
    start = "    async def start(self):\n        sys.tries.append(1)\n        sys.tries[2]\n"
    write({"Corefile": RELOAD, "hello.py": "import sys\n" + PLUGIN % "10.0.0.1" + start})
    async with FromFiles() as server:
        write({"Corefile": RELOAD + "python.test {\npython hello.py\nhello\n}\n"})
        await until_answered(server, "python.test", ["10.0.0.1"])
        assert len(tries) == 3 and caplog.text.count("Reload failed") == 1


async def test_a_file_that_a_plugin_read_half_written_is_read_again():
    write({"Corefile": RELOAD + ". {\nautopath a[1].conf\n}\n", "a[1].conf": "search shop.te"})
    async with FromFiles() as server:
        write({"a[1].conf": "search shop.test\n"})
        await until(lambda: "shop.test." in server.plugin("autopath")._search_path(None))


# Data files.

DATA = {
    "hosts": (". {\nhosts data {\nreload %s\n}\n}\n", "data", "%s www.z.test\n"),
    "file": ("z.test {\nfile data {\nreload %s\n}\n}\n", "data", zone_text(more="www A %s")),
    "auto": (
        ". {\nauto {\ndirectory .\nreload %s\n}\n}\n",
        "db.z.test",
        zone_text(more="www A %s"),
    ),
}
DAMAGE = {
    "cut": lambda path: path.write_text(path.read_text() + "10.0\n"),
    "binary": lambda path: path.write_text("\0\n"),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("interval", ["10ms", "0"])
@pytest.mark.parametrize(
    ("kind", "damage"), [(k, d) for k in DATA for d in DAMAGE if (k, d) != ("auto", "deleted")]
)
async def test_reloads_keep_the_last_good_data_and_take_the_corefile(
    kind, damage, interval, caplog, monkeypatch
):
    monkeypatch.setattr("corepy_plugins.shared.datafile.CATCH_UP_SECONDS", 0.01)
    corefile, name, text = DATA[kind]
    write({name: text % "10.0.0.1"})
    async with Harness(corefile % interval) as server:
        DAMAGE[damage](Path(name))
        for address in ("10.0.1.1", "10.0.1.2"):
            assert await server.reload(corefile % interval + inline("b.test", address))
            assert await values(server, "b.test") == [address]
            assert await values(server, "www.z.test") == ["10.0.0.1"]
        await until_logged(caplog, "last good")
        write({name: text % "10.0.0.2"})
        await until_answered(server, "www.z.test", ["10.0.0.2"])


@pytest.mark.parametrize("kind", DATA)
async def test_half_a_line_is_not_served_for_a_whole_interval(kind, monkeypatch):
    monkeypatch.setattr("corepy_plugins.shared.datafile.CATCH_UP_SECONDS", 0.01)
    corefile, name, text = DATA[kind]
    whole = text % "192.0.2.222"
    write({name: whole[:-2]})
    async with Harness(corefile % "1h") as server:
        write({name: whole})
        await until_answered(server, "www.z.test", ["192.0.2.222"])


async def test_an_emptied_file_keeps_its_names_for_a_while_and_then_loses_them(monkeypatch):
    monkeypatch.setattr(FileWatch, "EMPTY_SECONDS", 1000)
    write({"data": "10.0.0.1 www.z.test\n", "other": ""})
    others = "b.test {\nhosts other {\nreload 10ms\n}\n}\n"
    async with Harness(DATA["hosts"][0] % "10ms" + others) as server:
        write({"data": "", "other": "10.0.0.2 b.test\n"})
        await until_answered(server, "b.test", ["10.0.0.2"])
        assert await server.reload()
        assert await values(server, "www.z.test") == ["10.0.0.1"]
        monkeypatch.setattr(FileWatch, "EMPTY_SECONDS", 0)
        await until_answered(server, "www.z.test", [])


async def test_auto_keeps_a_zone_whose_file_is_soon_back(monkeypatch, caplog):
    monkeypatch.setattr(FileWatch, "UNFINISHED_SECONDS", 0.5)
    corefile, name, text = DATA["auto"]
    write({name: text % "10.0.0.1"})
    async with Harness(corefile % "0") as server:
        Path(name).unlink()
        asyncio.get_running_loop().call_later(0.2, write, {name: text % "10.0.0.2"})
        assert await server.reload()
        await until_answered(server, "www.z.test", ["10.0.0.2"])
        Path(name).unlink()
        assert await server.reload()
        assert await values(server, "www.z.test") == []


async def test_damaged_manifests_do_not_hold_up_a_reload():
    write({"app/web.yaml": SERVICE % ("web", "10.96.0.1")})
    async with Harness(KUBERNETES % "app") as server:
        write({"app/web.yaml": "kind: [\n"})
        assert await server.reload(KUBERNETES % "app" + inline("b.test", "10.0.0.2"))
        assert await values(server, "web.default.svc.cluster.local") == ["10.96.0.1"]


# Kustomize and Helm.


@pytest.fixture
def overlay():
    write(
        {
            "app/base/web.yaml": SERVICE % ("web", "10.96.0.1"),
            "app/base/unlisted.yaml": SERVICE % ("unlisted", "10.96.0.9"),
            "app/base/kustomization.yaml": "resources: [web.yaml]\n",
            "app/dev/kustomization.yaml": "resources: [../base]\nnamespace: shop\n",
        }
    )
    return "web.shop.svc.cluster.local"


@needs("kubectl")
@pytest.mark.parametrize("path", ["app", "app/dev"])
async def test_a_kustomize_folder_is_rendered_and_followed(overlay, path, caplog):
    loose = ["web.default.svc.cluster.local", "unlisted.default.svc.cluster.local"]
    async with Harness(KUBERNETES % path) as server:
        assert await values(server, overlay) == ["10.96.0.1"]
        write({"app/base/web.yaml": SERVICE % ("web", "10.96.0.2")})
        await until_answered(server, overlay, ["10.96.0.2"])
        write({"app/dev/kustomization.yaml": "resources: [../base, later.yaml]\nnamespace: shop\n"})
        await until_logged(caplog, "later.yaml")
        assert await values(server, overlay) == ["10.96.0.2"]
        write({"app/dev/later.yaml": SERVICE % ("later", "10.96.0.3")})
        await until_answered(server, "later.shop.svc.cluster.local", ["10.96.0.3"])
        assert [await values(server, name) for name in loose] == [[], []]


@needs("kubectl")
async def test_a_folder_gains_and_loses_its_kustomization(overlay):
    name = "unlisted.default.svc.cluster.local"
    Path("app/base/kustomization.yaml").rename("away")
    async with Harness(KUBERNETES % "app/base") as server:
        assert await values(server, name) == ["10.96.0.9"]
        Path("away").rename("app/base/kustomization.yaml")
        await until_answered(server, name, [])
        assert await values(server, "web.default.svc.cluster.local") == ["10.96.0.1"]
        Path("app/base/kustomization.yaml").unlink()
        await until_answered(server, name, ["10.96.0.9"])


@needs("helm")
async def test_a_chart_follows_its_values_and_new_templates():
    write(
        {
            "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}\n",
            "chart/values.yaml": "address: 10.96.0.1\n",
            "chart/templates/web.yaml": SERVICE % ("web", "{{ .Values.address }}"),
        }
    )
    async with Harness(KUBERNETES % "chart") as server:
        write({"chart/values.yaml": "address: 10.96.0.2\n"})
        await until_answered(server, "web.default.svc.cluster.local", ["10.96.0.2"])
        write({"chart/templates/api.yaml": SERVICE % ("api", "10.96.0.3")})
        await until_answered(server, "api.default.svc.cluster.local", ["10.96.0.3"])


async def test_without_the_program_the_server_and_a_check_refuse(overlay, monkeypatch):
    monkeypatch.setenv("PATH", "")
    fix = "app/dev: it is a Kustomize folder.*install kustomize or kubectl"
    with pytest.raises(ConfigError, match=fix):
        load_configuration("Corefile", KUBERNETES % "app", checking=True)
    with pytest.raises(ConfigError, match=fix):
        await Harness(KUBERNETES % "app").__aenter__()


async def test_queries_are_answered_while_the_program_runs(overlay, monkeypatch, tmp_path):
    """The program ends only once a query has been answered."""
    steps = f"echo > began\nwhile [ -e hold ]; do {shutil.which('sleep')} 0.02; done"
    write({"bin/kustomize": f"#!/bin/sh\n{steps}\n{shutil.which('cat')} app/base/web.yaml\n"})
    Path("bin/kustomize").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    name = "web.default.svc.cluster.local"
    async with Harness(KUBERNETES % "app") as server:
        write({"hold": "", "app/base/web.yaml": SERVICE % ("web", "10.96.0.2")})
        Path("began").unlink()
        await until(Path("began").exists)
        assert await values(server, name) == ["10.96.0.1"]
        Path("hold").unlink()
        await until_answered(server, name, ["10.96.0.2"])
