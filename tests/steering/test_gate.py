"""What counts as a leak or a failure, why it failed, and that the evidence lasts."""

import asyncio
import json
import time
import tracemalloc

import pytest

from corepy import TYPES, cli, make_query
from corepy_plugins.control.journal import summary
from tests.lab import objects
from tests.steering.clients.fallback import Fallback
from tests.steering.replicas import COREFILE, EAGER, NEIGHBOUR, WEB, running

pytestmark = pytest.mark.usefixtures("node_domain")


@pytest.fixture
async def dns(tmp_path):
    async with running(tmp_path) as replicas:
        yield replicas


@pytest.fixture
def command(capsys):
    async def run(dns, *arguments, status=0):
        addresses = [f"--address={address}" for address in dns.addresses]
        capsys.readouterr()
        assert await asyncio.to_thread(run_in_thread, [*arguments, *addresses]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "json" in arguments else out + err

    def run_in_thread(arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("corepy_commands.app._ENDING_SIGNALS", ())
            return cli.main(arguments)

    return run


def codes(evidence):
    return [gap.code for gap in evidence.gaps]


LOOKUPS = [
    # As written, the outside host, and how it fails.
    ("stub", None, None),
    ("db.data", None, None),
    ("zk-0.zk", None, None),
    ("db.data.svc.cluster.local", None, None),
    ("api.example.com", "api.example.com", None),
    ("cdn.example.net.", "cdn.example.net", None),
    ("wiki", "wiki.corp.test", None),
    ("pay", "api.pay.example", None),
    ("old", "gone.example.com", ("NXDOMAIN", "external-name-dangles")),
    ("nothing.example.com", "nothing.example.com", ("NXDOMAIN", None)),
    ("nothing.corp.test", "nothing.corp.test", ("NXDOMAIN", None)),
    ("wbe", None, ("NXDOMAIN", "no-such-service")),
    ("bd.data", None, ("NXDOMAIN", "no-such-service")),
    ("zk-1.zk", None, ("NXDOMAIN", "pod-not-ready")),
    ("gone.shop.svc.cluster.local", None, ("NXDOMAIN", "no-such-service")),
    ("lost.data.svc.cluster.local.", None, ("NXDOMAIN", "no-such-service")),
]


@pytest.mark.parametrize("client", [WEB, EAGER])
async def test_each_lookup_is_judged_as_a_whole(dns, client):
    for name, _, failure in LOOKUPS * 3:
        assert bool(await dns.look_up(name, client)) != bool(failure), name
    await dns.look_up("api.pay.example", NEIGHBOUR)
    evidence = await dns.judge()
    assert evidence.gaps == []
    assert {x.host for x in evidence.leaks()} == {host for _, host, _ in LOOKUPS if host}
    failed = {x.name: (x.result, x.cause and x.cause.code) for x in evidence.failures()}
    assert failed == {name.rstrip("."): failure for name, _, failure in LOOKUPS if failure}
    assert [(x.count, x.failed) for x in evidence.of("zk-0.zk")] == [(3, False)]


async def test_a_mock_or_a_dev_name_is_no_leak_but_an_alias_or_a_blocked_name_is(tmp_path):
    front = objects.service("shop/front", "10.96.0.9", "http:80")
    route = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}
    route |= {"metadata": objects.meta("shop/app"), "spec": {"rules": [{"host": "app.dev.test"}]}}
    more = "ingress {\n service shop/front\n host 172.18.0.1\n}"
    async with running(tmp_path, more=more, items=[front, route]) as dns:
        await dns.call("add_record", "api.pay.example. CNAME stub.shop.svc.cluster.local.")
        await dns.call("add_record", "mail.example.com. A 10.96.0.7")
        for name in ("api.pay.example", "pay", "host.docker.internal"):
            assert await dns.look_up(name)
        assert (await dns.judge()).verdict().passed

        for name in ("mail.example.com", "app.dev.test", "db.data", "api.example.com"):
            await dns.call("fault", name, rcode="SERVFAIL")
            assert not await dns.look_up(name)
        await dns.call("add_record", "mock.example.com. CNAME cdn.example.net.")
        await dns.look_up("mock.example.com")
        await dns.call("fault", outside=True, rcode="NXDOMAIN")
        for name in ("wbe", "other.example.com"):
            assert not await dns.look_up(name)
        evidence = await dns.judge()
    assert {x.host: x.blocked for x in evidence.leaks()} == {
        "api.example.com": True,
        "cdn.example.net": False,
        "other.example.com": True,
    }
    assert [x.host for x in evidence.leaks(["*.example.com"])] == ["cdn.example.net"]
    [outage] = evidence.of("db.data")
    assert (outage.result, [cause.code for cause in outage.causes]) == ("SERVFAIL", ["fault"])
    assert "answers it with SERVFAIL" in outage.cause.message


@pytest.mark.parametrize(
    ("client", "pattern", "overflows"),
    [(NEIGHBOUR, "%d.example.org", False), (WEB, "stub.shop%.0s", False), (WEB, "%d.a.org", True)],
)
async def test_a_leak_outlives_60000_queries(tmp_path, client, pattern, overflows):
    async with running(tmp_path, count=1, more="template IN A org {\n rcode NXDOMAIN\n}") as dns:
        await dns.look_up("api.pay.example")
        for number in range(60_000):
            query = make_query(pattern % number, TYPES["A"]).data
            await dns.servers[0].send(query, client=client)
        await dns.look_up("api.example.com")
        assert await dns.call("queries", "api.pay.example") == []
        evidence = await dns.judge()
        assert {"api.example.com", "api.pay.example"} <= {x.host for x in evidence.leaks()}
        assert codes(evidence) == ["overflow"] * overflows
        assert evidence.verdict("outside", ["*"]).passed != overflows
        assert codes(await dns.judge(since=time.time())) == []


def test_summaries_keep_to_their_bytes_and_deleted_namespaces_go_first(monkeypatch):
    monkeypatch.setattr(summary, "NAMESPACE_BYTES", 200_000)
    monkeypatch.setattr(summary, "TOTAL_BYTES", 500_000)
    summaries = summary.Summaries()
    summaries.exists = lambda name: not name.startswith("gone")

    def ask(namespace, count):
        sender = summary.Sender("10.0.0.1", "web", namespace, "Pod/web")
        for number in range(count):
            outcome = summary.Outcome(
                f"{number}.{'x' * 60}.test.", "A", "NXDOMAIN", None, None, None
            )
            summaries.count(sender, outcome, summary.Tally("cache", 1, time.time(), time.time()))

    tracemalloc.start()
    try:
        ask("live", 300)
        for number in range(100):
            ask(f"gone-{number}", 100)
        assert summaries.gaps(None) == []
        ask("small", 5)
        for number in range(20):
            ask(f"big-{number}", 1000)
        assert tracemalloc.get_traced_memory()[0] < 500_000
    finally:
        tracemalloc.stop()
    assert (summaries.gaps("small"), len(summaries.gaps("big-3"))) == ([], 1)


async def test_there_is_no_pass_without_proof(dns, monkeypatch):
    before = time.time()
    assert (await dns.judge()).verdict().passed
    assert codes(await dns.judge("shpo")) == ["no-namespace"]
    assert codes(await dns.judge(since=before + 3600)) == ["no-period"]
    assert codes(await dns.judge(since="1h")) == ["replica-restarted"] * 2

    monkeypatch.setattr("corepy_plugins.control.journal.evidence.ANSWER_SECONDS", 0.05)
    slow = await dns.call("fault", "api.example.com.", delay=60)
    asking = asyncio.create_task(dns.look_up("api.example.com."))
    while not (await dns.call("faults"))[0]["hits"]:
        await asyncio.sleep(0.01)
    assert (codes(await dns.judge()), codes(await dns.judge("noisy"))) == (["unanswered"], [])
    await asyncio.to_thread(slow.remove)
    await asking

    await dns.call("reset")
    verdict = (await dns.judge()).verdict()
    assert (verdict.passed, verdict.leaks) == (False, [])
    assert "no proof (reset): someone emptied the journal" in str(verdict)
    await dns.look_up("gone.shop.svc.cluster.local")
    assert [x.name for x in (await dns.judge()).failures()] == ["gone.shop.svc.cluster.local"]

    server, after = dns.servers[0], time.time()
    assert await server.reload(COREFILE % "" + "\ncorp.internal {\n forward . 192.0.2.54\n}")
    assert codes(await dns.judge(since=after)) == ["unwatched-zone"]
    assert await server.reload((COREFILE % "").replace(":0", ":0 {\n journal 0\n}"))
    assert set(codes(await dns.judge(since=time.time()))) == {"journal-off"}
    assert await server.reload(COREFILE % "")
    assert codes(await dns.judge(since=after)) == ["journal-off"]


async def test_the_command_names_the_workload_and_the_host(dns, command, tmp_path):
    gate = "report", "-n", "shop", "--fail-on", "outside"
    assert "The gate passes: from 20" in await command(dns, *gate)
    await dns.look_up("pay"), await dns.look_up("api.example.com"), await dns.look_up("wbe")
    said = await command(dns, *gate, "--allow", "*.example.com", status=1)
    assert "\noutside: Pod/web in shop looked up pay once, which leads to api.pay.example\n" in said
    said = await command(dns, *gate, "--allow=*.example", "-o", "github", status=1)
    assert said.startswith("::error title=DNS outside::Pod/web in shop looked up api.example.com ")
    found = await command(dns, *gate, "--fail-on=failed", "--allow=api.*", "-o", "json", status=1)
    assert (found["gate"]["leaks"], found["gate"]["failures"][0]["name"]) == ([], "wbe")
    await command(dns, *gate, "--since", str(time.time()))

    file = tmp_path / "hosts.txt"
    gate += "--allow-file", str(file)
    assert "--write-allow-file makes it" in await command(dns, *gate, status=2)
    file.write_bytes(b"\xef\xbb\xbf# ours\r\n*.example.com  # all of them")
    await command(dns, *gate, status=1)
    await dns.look_up("*.com.")
    await command(dns, *gate, "--write-allow-file", status=1)
    assert file.read_bytes().endswith(b"all of them\r\napi.pay.example\r\n")
    file.write_text("a.example\nhttps://b.example/x\n")
    assert f"{file}:2: " in await command(dns, *gate, status=2)
    for bad in (["--fail-on=leaks"], ["--allow=a.example"], ["--write-allow-file"], ["--since=x"]):
        assert "error: " in await command(dns, "report", *bad, status=2)


async def test_a_plugin_that_raises_is_blamed_with_its_line(tmp_path, command):
    async with running(
        tmp_path, Fallback, more="fallback", items=[objects.namespace("shop")]
    ) as dns:
        assert not await dns.look_up("wbe")
        [query] = await command(dns, "queries", "--rcode=SERVFAIL", "--type=A", "-o", "json")
        [workload] = (await command(dns, "report", "-o", "json"))["workloads"]
        line = await command(dns, "queries", "--lookups")
    [failure] = workload["failed"]
    assert query["plugin"] == failure["plugin"] == "fallback"
    for said in (query["cause"]["message"], failure["causes"][0]["message"], line):
        assert "KeyError: 'annotations'" in said and "fallback.py:" in said


async def test_a_cause_stays_as_it_was(dns, command, tmp_path):
    assert not await dns.look_up("late") and not await dns.look_up("zk-1.zk")
    (now := tmp_path / "now.yaml").write_text(json.dumps(objects.service("shop/late", "", ":80")))
    found = await command(dns, "report", "-n", "shop", "-f", str(now), "-o", "json")
    late, peer = (failure["causes"] for failure in found["workloads"][0]["failed"])
    assert [cause["code"] for cause in late] == ["service-came-late"]
    assert [(cause["code"] == "pod-not-ready", cause["now"]) for cause in peer] == [
        (True, False),
        (False, True),
    ]


async def test_a_client_that_skips_the_search_path_is_told_the_whole_name(dns, command, tmp_path):
    assert not await dns.look_up("db.data.")
    flags = "-n", "shop", "-f", str(tmp_path / "app.yaml"), "-o", "json"
    [failure] = (await command(dns, "report", *flags))["workloads"][0]["failed"]
    assert {x["code"]: x["fix"] for x in failure["causes"]}["search-path-skipped"] == (
        "write db.data.svc.cluster.local"
    )


async def test_nxdomain_for_aaaa_alone_is_a_failure(tmp_path):
    async with running(tmp_path, more="template IN AAAA {\n rcode NXDOMAIN\n}") as dns:
        await dns.look_up("db.data")
        [failure] = (await dns.judge()).failures()
    assert (failure.name, failure.cause.code) == ("db.data", "aaaa-fails")
    assert "the template plugin" in failure.cause.message


async def test_a_name_that_the_upstream_captures_under_a_search_domain(tmp_path, command):
    upstream = ["api.example.com.corp.test. 5 IN A 192.0.2.66", "db.prod.corp.test. A 192.0.2.7"]
    async with running(tmp_path, upstream=upstream) as dns:
        assert await dns.look_up("api.example.com") == ["192.0.2.66"]
        assert await dns.look_up("db.prod")
        [workload] = (await command(dns, "report", "-o", "json"))["workloads"]
    [[cause]] = (failure["causes"] for failure in workload["failed"])
    assert cause["code"] == "captured-by-search-domain"
    assert cause["fix"].startswith('write "api.example.com." with its last dot')
    assert [x["name"] for x in workload["outside"]] == ["api.example.com", "db.prod.corp.test"]
    assert [x["write"] for x in workload["search_path"]["names"]] == ["db.prod.corp.test."]


async def test_queries_are_found_by_written_name_and_shown_as_lookups(dns, command):
    for name in ("zk-0.zk", "zk-1.zk", "api.example.com"):
        await dns.look_up(name)
    steps = await command(dns, "queries", "--name", "zk-1.zk", "-o", "json")
    assert (len(steps), {query["written"] for query in steps}) == (10, {"zk-1.zk"})
    assert len(await command(dns, "queries", "zk-1.zk.", "-o", "json")) == 2
    lines = [line.split()[1:] for line in (await command(dns, "queries", "--lookups")).splitlines()]
    assert [words[:4] + words[6:] for words in lines] == [
        ["shop/web", "A+AAAA", "zk-0.zk", "NOERROR", "10.244.1.1"],
        ["shop/web", "A+AAAA", "zk-1.zk", "NXDOMAIN"],
        ["shop/web", "A+AAAA", "api.example.com", "NOERROR", "cdn.example.net.", "192.0.2.1"],
    ]
    failed = await command(dns, "queries", "--lookups", "--rcode=NXDOMAIN", "-o", "json")
    assert [lookup["name"] for lookup in failed] == ["zk-1.zk"]
