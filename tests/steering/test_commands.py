"""override, fault, reset, queries and report, against two servers."""

import os
import pty
import signal
import subprocess

import pytest

from tests.support.server import COREPY


@pytest.fixture
def servers(start_corepy, monkeypatch):
    both = start_corepy(), start_corepy()
    monkeypatch.setenv("COREPY_CONTROL", ",".join(x.control_address for x in both))
    return both


@pytest.fixture
def servers_nowhere(monkeypatch):
    monkeypatch.setenv("COREPY_CONTROL", "127.0.0.1:9")


def answers(servers, name):
    return [sorted((reply := server.ask(name)).values) or reply.rcode for server in servers]


def test_an_override_replaces_the_one_before(servers, corepy):
    corepy("override", "db.test A 192.0.2.1", "db.test A 192.0.2.2", "www.test CNAME x.test")
    assert answers(servers, "db.test") == [["192.0.2.1", "192.0.2.2"]] * 2
    assert corepy("override", "DB.test", "A", "192.0.2.3") == "db.test 5 IN A 192.0.2.3\n"
    corepy("override", "www.test CNAME db.test")
    assert answers(servers, "www.test") == [["192.0.2.3", "db.test."]] * 2
    listed = corepy("override", "-o", "json")
    assert [len(rule["servers"]) for rule in listed] == [2, 2]

    refused = ["www.test CNAME y.test", "db.test CNAME y.test"]
    assert "a CNAME stands alone" in corepy("override", *refused, status=1)
    assert "write a line such as" in corepy("override", "db.test A nonsense", status=2)
    assert corepy("override", "-o", "json") == listed


def test_a_fault_is_listed_with_the_hits_of_all_servers_until_a_reset(servers, corepy):
    corepy("fault", "*.test", "--rcode", "refused", "--except", "ok.*", "--duration", "2m")
    corepy("override", "ok.test A 192.0.2.1")
    assert answers(servers, "a.test") == ["REFUSED"] * 2
    assert answers(servers, "ok.test") == [["192.0.2.1"]] * 2
    assert corepy("fault").endswith("(2 hits)\n")
    assert corepy("fault", "--address", servers[0].control_address, "-o", "json")[0]["hits"] == 1
    assert corepy("reset", "-o", "json") == {"deleted": [], "left": []}
    assert corepy("queries") == ""
    assert answers(servers, "a.test") == answers(servers, "ok.test") == ["NXDOMAIN"] * 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["fault", "a.test"], "exactly one of rcode, delay, drop, truncate"),
        (["fault", "--drop"], "the name is missing"),
        (["fault", "a.test", "--delay", "soon"], "delay: "),
        (["queries", "--address", "127.0.0.1:9"], "is corepy running"),
        (["queries", "--address", "a:b:c"], "a:b:c"),
        (["reset", "--address", "127.0.0.1:9", "--context", "c"], "reads no cluster"),
        (["reset", "-n", "shop", "-A"], "contradict"),
    ],
)
def test_bad_input_is_named(servers_nowhere, corepy, arguments, said):
    assert said in corepy(*arguments, status=2)


def test_queries_are_filtered_and_plain_in_a_pipe(servers, corepy):
    corepy("override", "a.test A 192.0.2.1")
    servers[1].ask("a.test"), servers[0].ask("b\\027[2J.test")
    first, second = map(str.split, corepy("queries").splitlines())
    assert first[1:5] + first[6:] == [
        "127.0.0.1",
        "A",
        "a.test.",
        "NOERROR",
        "control",
        "192.0.2.1",
    ]
    assert second[3] == "b\\027[2j.test."
    for wanted in (["--name", "a.*"], ["--rcode", "noerror"]):
        assert [x["name"] for x in corepy("queries", *wanted, "-o", "json")] == ["a.test."]
    assert corepy("queries", "--pod", "web") == corepy("queries", "-n", "shop") == ""


def test_follow_shows_a_delayed_query_once_and_colours_a_terminal(servers):
    servers[0].fault("slow.test", delay=1)
    ours, theirs = pty.openpty()
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    process = subprocess.Popen([*COREPY, "queries", "--follow"], stdout=theirs, env=env)
    os.close(theirs)
    with process, os.fdopen(ours) as screen:
        try:
            assert "RESULT" in screen.readline()
            with pytest.raises(TimeoutError):
                servers[0].ask("slow.test", timeout=0.01)
            servers[0].ask("quick.test")
            lines = sorted(screen.readline().rsplit("ms \x1b[0m")[1].split()[0] for _ in range(2))
            assert lines == ["\x1b[1mslow.test.\x1b[0m\x1b[35m", "quick.test."]
            servers[1].ask("last.test")
            assert "\x1b[33mNXDOMAIN" in (last := screen.readline()) and "last.test." in last
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_follow_joins_a_lookup_whose_queries_reach_two_servers(servers, corepy):
    corepy("override", "a.test A 192.0.2.1")
    servers[0].ask("a.test"), servers[1].ask("a.test", "AAAA")
    command = [*COREPY, "queries", "--follow", "--lookups"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().split()[2:5] == ["A+AAAA", "a.test.", "NOERROR"]
            servers[1].ask("b.test")
            assert process.stdout.readline().split()[2:5] == ["A", "b.test.", "NXDOMAIN"]
        finally:
            process.send_signal(signal.SIGINT)


def test_a_report_blames_a_fault_only_if_it_gave_the_reply(servers, corepy):
    assert corepy("report").startswith("No query was seen since 20")
    servers[0].fault("db.test", rcode="NXDOMAIN")
    servers[1].fault("gone.test", delay=0.01)
    servers[0].ask("db.test"), servers[1].ask("gone.test")
    [workload] = corepy("report", "-o", "json")["workloads"]
    causes = {x["name"]: x["causes"][0]["code"] for x in workload["failed"]}
    assert causes == {"db.test": "fault", "gone.test": "nxdomain"}
