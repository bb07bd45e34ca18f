"""The reported cases, and that the fix which is given for a mistake removes it."""

import shutil
from pathlib import Path

import pytest

from corepy_commands.causes.lookup import explain_names
from corepy_commands.sources.inputs import Inputs
from tests.support.diagnosis import (
    corepy,
    deployment,
    explain,
    findings,
    headless,
    pod,
    save,
    service,
    stateful_set,
)

CASES = Path(__file__).parent / "cases"
LINT_CASES = CASES.parents[1] / "lint/cases"
WEB = "--from deployment/web -n bad"
# The input, the question, the cause, words of its fix, and the edit that those words ask for.
ADVICE = [
    (
        "broken-urls.yaml",
        f"http://cart/ {WEB}",
        "selector-matches-nothing",
        "set app.kubernetes.io/name: cart",
        "name: carts",
        "name: cart",
    ),
    (
        "broken-urls.yaml",
        f"http://stock/ {WEB}",
        "wrong-target-port",
        "set targetPort: 8080",
        "8081",
        "8080",
    ),
    (
        "broken-urls.yaml",
        f"http://price:8080/ {WEB}",
        "wrong-port",
        "write price:80",
        "//price:8080",
        "//price:80",
    ),
    (
        "broken-urls.yaml",
        f"http://queue:5672/ {WEB}",
        "no-such-service",
        "ask for queue.data",
        "//queue:",
        "//queue.data:",
    ),
    (
        "broken-urls.yaml",
        "price --from pod/worker",
        "dns-egress-blocked",
        "port 53, over both UDP and TCP",
        "egress: [",
        "egress: [{ports: [{port: 53}, {port: 53, protocol: UDP}], to: [{namespaceSelector: "
        "{matchLabels: {kubernetes.io/metadata.name: kube-system}}}]}, ",
    ),
    (
        "search-path.yaml",
        "queue.data --from pod/alpine",
        "ndots-skips-search",
        "raise ndots to 2",
        '"1"',
        '"2"',
    ),
    (
        "search-path.yaml",
        "queue.data --from pod/legacy",
        "host-network-dns-policy",
        "set dnsPolicy: ClusterFirst",
        "Default",
        "ClusterFirst",
    ),
    (
        "namespace-left-out/app.yaml",
        "docs.svc.cluster.local",
        "malformed-name",
        "docs.default.svc.cluster.local?",
        "docs.svc",
        "docs.default.svc",
    ),
    (
        "mongodb-srv/app.yaml",
        "mongodb+srv://docs.data.svc.cluster.local",
        "no-such-port",
        "rename the port tcp-mongodb to mongodb",
        "tcp-mongodb",
        "mongodb",
    ),
    (
        "slice-port-unnamed/app.yaml",
        "_sql._tcp.ledger",
        "no-such-port",
        "set name: sql",
        "[{port: 5432}]",
        "[{name: sql, port: 5432}]",
    ),
    ("aaaa-nxdomain/Corefile", "db", "aaaa-fails", "rcode NOERROR", "NXDOMAIN", "NOERROR"),
]


@pytest.mark.parametrize(("file", "question", "code", "fix", "old", "new"), ADVICE)
def test_explain_and_lint_agree_and_the_fix_works(
    tmp_path, monkeypatch, file, question, code, fix, old, new
):
    shutil.copytree(CASES, tmp_path, dirs_exist_ok=True)
    path = tmp_path / file
    monkeypatch.chdir(path.parent)
    flags = (
        ["-f", "app.yaml"] if "/" in file else ["-f", "broken-urls.yaml", "-f", "search-path.yaml"]
    )
    flags += ["-conf", "Corefile"] * (path.name == "Corefile")
    cause, before = explain(question, *flags)["causes"][0], findings(*flags)
    assert cause["code"] == code and fix in cause["fix"]
    path.write_text(path.read_text().replace(old, new))
    after = findings(*flags)
    (gone,) = (x for x in before if x not in after)
    assert code in (gone["code"], gone["cause"]) and len(after) == len(before) - 1
    assert explain(question.replace(old, new), *flags)["resolves"]


@pytest.mark.parametrize(
    "case", ["host-is-a-namespace", "old-api-version", "short-beside-right", "svc-left-out"]
)
def test_each_name_that_lint_suggests_resolves(case):
    flags = "-f", LINT_CASES / case, "-n", "dev"
    found = findings(*flags)
    assert found
    for finding in found:
        namespace = finding["object"].split()[1].partition("/")[0]
        name = finding["fix"].removeprefix("did you mean ").removesuffix("?")
        flags = "-f", LINT_CASES / case, "-n", namespace
        assert (
            explain(name, *flags)["resolves"] and not explain(finding["name"], *flags)["resolves"]
        )


def test_a_pod_is_asked_for_under_its_own_service(tmp_path):
    flags = "-f", CASES / "two-headless"
    assert explain("ring-0", *flags)["causes"][0]["fix"].endswith("ask for ring-0.own")
    assert explain("ring-0.own", *flags)["resolves"]
    ring = stateful_set("ring", serviceName="own")
    (cause,) = explain("ring-0", "-f", save(tmp_path, headless("all", "ring"), ring))["causes"]
    assert cause["fix"].startswith("set serviceName: all")
    (cause,) = explain("ring-0", "-f", save(tmp_path, ring))["causes"]
    assert cause["fix"].startswith("add a Service own")


def test_a_pod_finds_its_own_name_before_it_is_ready(tmp_path):
    starting = pod("db-0", "db", "10.1.0.1", False, hostname="db-0", subdomain="db")
    flags = "-f", save(tmp_path, headless("db"), starting)
    whole = "db-0.db.default.svc.cluster.local"
    assert not explain(whole, *flags)["resolves"]
    assert explain(whole, *flags, "--from", "pod/db-0")["steps"][0]["plugin"] == "/etc/hosts"
    assert not explain("db-0.db", *flags, "--from", "pod/db-0")["resolves"]


async def test_the_causes_that_report_asks_for():
    async def codes(case, name, namespace):
        inputs = Inputs([str(CASES / case / "app.yaml")], conf=CASES / case / "Corefile")
        return [x.code for x in (await explain_names([(name, "A", namespace)], inputs))[0]]

    assert await codes("aaaa-nxdomain", "db", "default") == ["aaaa-fails"]
    assert await codes("no-search-path-client", "api.", "shop") == ["search-path-skipped"]


def test_a_client_that_skips_the_search_path():
    flags = "-f", CASES / "no-search-path-client/app.yaml", "-n", "shop"
    (finding,) = findings(*flags)
    assert finding["fix"] == explain("api.", *flags)["causes"][0]["fix"]
    assert finding["fix"] == "write api.shop.svc.cluster.local"


def warnings(path):
    return [x for x in corepy("check", path).out.splitlines() if x.startswith("warning: ")]


def test_check_warns_of_an_error_for_aaaa_alone(tmp_path):
    (warning,) = warnings(CASES / "aaaa-nxdomain/Corefile")
    assert "Corefile:4: template" in warning and "NOERROR" in warning
    both = "".join(f"template IN {x} ads.test {{\nrcode NXDOMAIN\n}}\n" for x in ("A", "AAAA"))
    (tmp_path / "Corefile").write_text(f". {{\n{both}}}")
    assert warnings(tmp_path / "Corefile") == []


def test_what_is_in_another_block(tmp_path):
    path, text = tmp_path / "Corefile", (CASES / "other-block/Corefile").read_text()
    flags = "-f", CASES / "two-headless", "-conf", path
    path.write_text(text)
    assert [x.split(":")[2] for x in warnings(path)] == ["2", "3"]
    for name, line in (("legacy-db.acme.test.", 2), ("vault.corp.internal.", 3)):
        (cause,) = explain(name, *flags)["causes"]
        assert (cause["code"], cause["line"]) == ("in-other-block", line)
    stub, hosts = (
        "forward corp.internal 127.0.0.1:5353\n",
        text[text.index("hosts") : text.index("forward")],
    )
    text = text.replace(hosts, stub).replace("corp.internal:53 {\n", "corp.internal:53 {\n" + hosts)
    path.write_text(text)
    assert warnings(path) == [] and explain("vault.corp.internal.", *flags)["resolves"]
    assert explain("legacy-db.acme.test.", *flags)["steps"][0]["upstream"] == "127.0.0.1:5353"


def test_forwarding_that_comes_back_to_this_server(tmp_path):
    path, dns = tmp_path / "Corefile", service("kube-system/kube-dns", clusterIP="10.96.0.10")
    flags = "-f", save(tmp_path, service("web"), deployment("web"), dns), "-conf", path
    cluster = "cluster.local:53 {\nkubernetes cluster.local\n}\n"
    for upstream in ("127.0.0.1", "10.96.0.10:53"):
        rule = "rewrite name web.test web.default.svc.cluster.local"
        path.write_text(f"{cluster}.:53 {{\n{rule}\nforward . {upstream}\n}}")
        assert explain("web.test.", *flags)["resolves"]
        assert explain("example.com", *flags)["codes"] == ["forwarding-loop"]
        assert [x["code"] for x in findings(*flags)] == ["forwarding-loop"]
    path.write_text(".:53 {\nforward . 127.0.0.1\n}")
    assert "this block's own address" in warnings(path)[0]
    path.write_text(".:53 {\nbind 192.0.2.1\nforward . 127.0.0.1\n}")
    assert warnings(path) == [] and explain("a.test.", *flags)["codes"] == ["leaves-cluster"]


def test_a_brace_without_a_space_before_it(tmp_path):
    (tmp_path / "Corefile").write_text(".:53 {\nhosts /dev/null shop.test{\nttl 100\n}\n}\n")
    assert (
        "Corefile:2: the { of 'shop.test{' has no space"
        in corepy("check", tmp_path / "Corefile").err
    )
