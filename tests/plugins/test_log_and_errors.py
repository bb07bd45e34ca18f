import re

import dns.name
import pytest

HOSTS = "hosts /dev/null a.test {\n 192.0.2.1 a.test\n }"


def entries(server, last):
    server.wait_for_log(last)
    return [line for line in server.log.splitlines() if line.startswith("[")]


@pytest.mark.replay("both")
def test_one_line_for_every_query_in_corednss_format(serve):
    server = serve(f". {{\n log\n {HOSTS}\n}}")
    ids = [server.ask("A.test").id for _ in range(20)]
    server.ask("last.test", "AAAA", tcp=True, where="::1", want_dnssec=True)
    *repeats, last = entries(server, "last.test")
    common = r'\[INFO\] 127.0.0.1:\d+ - (\d+) "A IN a.test. udp 24 false 512" NOERROR qr,aa,rd 46 '
    assert [int(re.fullmatch(common + r"\d\.\d+s", line)[1]) for line in repeats] == ids
    assert re.match(r'\[INFO\] \[::1\]:\d+ - \d+ "AAAA IN last.test. tcp 38 true 65535" SERV', last)


def test_names_classes_and_placeholders(serve):
    server = serve(f""". {{
        log a.test "{{name}} {{local}} {{>opcode}} {{/log/class}} {{/no/such}} {{odd}} 100%"
        log . {{combined}} {{
            class denial error
        }}
        {HOSTS}
        whoami
    }}""")
    for name in ("a.test", "success.test", "missing.a.test"):
        server.ask(name)
    assert entries(server, "missing") == [
        "[INFO] a.test. 127.0.0.1 0 success - {odd} 100%",
        "[INFO] missing.a.test. 127.0.0.1 0 error - {odd} 100%",
    ]


@pytest.mark.replay("both")
def test_a_name_cannot_forge_a_line(serve):
    server = serve(". {\n log\n errors\n}")
    for _ in range(4):
        server.ask(dns.name.Name([b'x"\n[INFO] {0}%s\x1b', b""]))
    server.ask("last")
    lines = [line for line in entries(server, "last.") if "last." not in line]
    assert len(lines) == 4
    assert all("x\\034\\010[info]\\032{0}%s\\027. udp" in line for line in lines)


@pytest.mark.replay("both")
def test_errors_are_logged_each_time_or_consolidated(serve):
    server = serve("""a.test {
        errors
        loadbalance
    }
    b.test {
        errors {
            consolidate 1h "no next" warning show_first
        }
        loadbalance
    }""")
    for name in ["b.test", "a.test"] * 5:
        server.ask(name)
    server.stop()
    cause = "plugin/loadbalance: no next plugin found"
    assert server.log.count(f"[ERROR] plugin/errors: 2 a.test. A: {cause}") == 5
    assert server.log.count(f"[WARNING] plugin/errors: 2 b.test. A: {cause}") == 1
    assert "[WARNING] plugin/errors: 5 errors like 'no next' occurred in last 1h0m0s" in server.log
