"""The options `manifests` and `explain` in a running server."""

import asyncio
import subprocess

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.diagnosis import (
    ROOT,
    alias,
    deployment,
    headless,
    pod,
    save,
    service,
    stateful_set,
)
from tests.support.editing import until_answered, until_logged
from tests.support.needs import needs

EXTENDED_ERROR = 15
WEB, API = "web.default.svc.cluster.local", "api.default.svc.cluster.local"


def corefile(*options, path="."):
    lines = "\n".join([f"manifests {path}", *options])
    return f". {{\ncache 30\nkubernetes cluster.local in-addr.arpa {{\n{lines}\n}}\n}}"


async def test_edits_new_files_and_deletions_are_followed(tmp_path):
    save(tmp_path, service("web", clusterIP="10.96.0.1"))
    async with Harness(corefile(), folder=tmp_path) as server:
        assert (await server.ask(WEB)).values == ["10.96.0.1"]
        save(tmp_path, service("web", clusterIP="10.96.0.2"))
        await until_answered(server, WEB, ["10.96.0.2"])
        added = save(tmp_path, service("api", clusterIP="10.96.0.3"), name="api.yaml")
        await until_answered(server, API, ["10.96.0.3"])
        added.unlink()
        await until_answered(server, API, [])


async def test_a_half_written_file_keeps_its_last_good_data(tmp_path, caplog):
    path = save(tmp_path, service("web", clusterIP="10.96.0.1"))
    async with Harness(corefile(), folder=tmp_path) as server:
        path.write_text("kind: Service\nmetadata: {name: we")
        await until_logged(caplog, f"{path}:2: invalid YAML")
        save(tmp_path, service("api", clusterIP="10.96.0.3"), name="api.yaml")
        await until_answered(server, API, ["10.96.0.3"])
        assert (await server.ask(WEB)).values == ["10.96.0.1"]
        assert caplog.text.count("invalid YAML") == 1
        save(tmp_path, service("web", clusterIP="10.96.0.2"))
        await until_answered(server, WEB, ["10.96.0.2"])


async def test_a_named_file_that_goes_away_keeps_its_data(tmp_path, caplog):
    path = save(tmp_path, service("web", clusterIP="10.96.0.1"))
    async with Harness(corefile(path=path)) as server:
        path.unlink()
        await until_logged(caplog, "the manifests are gone")
        assert (await server.ask(WEB)).values == ["10.96.0.1"]
        save(tmp_path, service("web", clusterIP="10.96.0.2"))
        await until_answered(server, WEB, ["10.96.0.2"])


@pytest.mark.replay("either")
async def test_an_edit_touches_only_what_differs_and_lets_queries_in(tmp_path):
    others = [service(f"other-{number}") for number in range(1000)]
    save(tmp_path, *others, service("web", clusterIP="10.96.0.1"))
    async with Harness(corefile(), folder=tmp_path) as server:
        store = server.plugin("kubernetes").store
        untouched = store.services.entries["other-7.default"]
        save(tmp_path, service("web", clusterIP="10.96.0.2"), *others)
        async with asyncio.timeout(60):
            while (await server.ask(WEB)).values != ["10.96.0.2"]:
                assert (await server.ask("other-999.default.svc.cluster.local")).values
                await asyncio.sleep(0.002)
        assert store.services.entries["other-7.default"] is untouched


def test_bad_manifests_are_refused_at_their_own_line(tmp_path):
    (tmp_path / "app.yaml").write_text("kind: Service\nmetadata:\n  name: {{ .Name }}\n")
    with pytest.raises(ConfigError, match=r"app\.yaml:3: unrendered template"):
        load_configuration(tmp_path / "Corefile", corefile(), checking=True)


def test_a_missing_path_is_only_a_warning_for_a_check(tmp_path):
    arguments = tmp_path / "Corefile", corefile(path="nowhere")
    assert (
        "nowhere does not exist here" in load_configuration(*arguments, checking=True).warnings[0]
    )
    with pytest.raises(ConfigError, match="nowhere: No such file"):
        load_configuration(*arguments)
    with pytest.raises(ConfigError, match="File name too long"):
        load_configuration(tmp_path / "Corefile", corefile(path="x" * 300), checking=True)


@pytest.fixture
def app(tmp_path):
    save(
        tmp_path,
        *(service("web"), deployment("web"), headless("db"), stateful_set("db"), headless("empty")),
        *(headless("down", ports=None), pod("x", "down", "10.1.0.1", ready=False)),
        headless("mixed", ports=None),
        pod("plain", "mixed", "10.1.0.2"),
        pod("named", "mixed", "10.1.0.3", hostname="own", subdomain="mixed"),
        pod("late", "mixed", "10.1.0.4", ready=False, hostname="late", subdomain="mixed"),
        *(alias("numeric", "192.0.2.1"), alias("lost", "gone.default.svc.cluster.local")),
        *(service("secret/vault", clusterIP="10.96.9.9"), deployment("secret/vault")),
    )
    return tmp_path


async def reason_for(server, question):
    name, _, type = question.partition(" ")
    name = name if name.endswith(".") else f"{name}.cluster.local"
    reply = await server.ask(name, type or "A", udp_size=1232)
    return dict(reply.options).get(EXTENDED_ERROR, b"")[2:].decode()


async def test_a_denial_carries_its_reason(app):
    expected = {
        "web.default.svc": "",
        "web.default.svc TXT": "",
        "default.svc": "",
        "wbe.default.svc": "no-such-service",
        "web.nowhere.svc": "no-such-namespace",
        "web.default": "malformed-name",
        "web.default.svc AAAA": "wrong-address-family",
        "_ftp._tcp.web.default.svc SRV": "no-such-port",
        "mixed.default.svc SRV": "no-such-port",
        "empty.default.svc": "no-ready-endpoints",
        "down.default.svc SRV": "no-ready-endpoints",
        "late.mixed.default.svc": "pod-not-ready",
        "plain.mixed.default.svc": "pod-name-not-published",
        "named.mixed.default.svc": "hostname-shadows-name",
        "10-1-0-3.mixed.default.svc": "hostname-shadows-name",
        "db-5.db.default.svc": "no-such-endpoint",
        "numeric.default.svc": "external-name-is-ip",
        "lost.default.svc": "external-name-dangles",
        "10-1-0-2.default.pod": "pods-disabled",
        "1.0.1.10.in-addr.arpa. PTR": "no-reverse-record",
    }
    async with Harness(corefile("explain"), folder=app) as server:
        reasons = {question: await reason_for(server, question) for question in expected}
    assert {question: text.partition(":")[0] for question, text in reasons.items()} == expected


async def test_a_hidden_namespace_reads_like_none(app):
    async with Harness(corefile("explain", "namespaces default"), folder=app) as server:
        for form in ("vault.{}.svc", "x.vault.{}.svc", "vault.{}.svc AAAA", "{}.svc"):
            hidden = await reason_for(server, form.format("secret"))
            assert hidden == await reason_for(server, form.format("nowhere"))
        hidden = await reason_for(server, "9.9.96.10.in-addr.arpa. PTR")
        assert hidden == await reason_for(server, "8.8.96.10.in-addr.arpa. PTR")


async def test_no_reason_is_given_by_default(app):
    async with Harness(corefile(), folder=app) as server:
        assert await reason_for(server, "wbe.default.svc") == ""


@needs("dig")
def test_the_example_corefile_serves_and_dig_prints_the_reason(serve):
    text = (ROOT / "Corefile.example").read_text().replace(".:1053", ".:PORT")
    text = text.replace("examples/app", str(ROOT / "examples/app"))
    text = text.replace("/etc/resolv.conf", "127.0.0.1:9")
    server = serve(text.replace("    log\n", '    metadata\n    log . "{/kubernetes/reason}"\n'))
    assert server.values("db-0.db.default.svc.cluster.local")
    command = ["dig", "@127.0.0.1", "-p", str(server.port), "db-7.db.default.svc.cluster.local"]
    reason = "no-such-endpoint: db has no endpoint named db-7"
    assert reason in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    server.wait_for_log(reason)
