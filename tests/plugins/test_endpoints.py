"""health, ready, prometheus, reload and bind, on a running process."""

import dns.exception
import pytest

from corepy import ConfigError, load_configuration
from tests.support.server import eventually

FLAG = """
from pathlib import Path
from corepy import Plugin

class Flag(Plugin):
    name = "flag"

    def ready(self):
        return Path("ready").exists()
"""


@pytest.mark.replay("both")
def test_every_query_is_counted_under_corednss_names(serve):
    server = serve(
        "test {\n prometheus METRICS\n cache\n hosts /dev/null {\n 192.0.2.1 a.test\n}\n}"
    )
    for _ in range(30):
        server.ask("a.test")
    server.ask("a.test", "TYPE999", tcp=True, where="::1", want_dnssec=True)
    server.ask("elsewhere")
    place = {"server": f"dns://:{server.port}", "zone": "test.", "view": ""}
    for expected, sample, labels in [
        (30, "requests_total", {"proto": "udp", "family": "1", "type": "A"}),
        (1, "requests_total", {"proto": "tcp", "family": "2", "type": "other"}),
        (1, "do_requests_total", {}),
        (29, "responses_total", {"rcode": "NOERROR", "plugin": "cache"}),
        (2, "responses_total", {"rcode": "NOERROR", "plugin": "hosts"}),
        (1, "responses_total", {"rcode": "REFUSED", "zone": "dropped"}),
        (31, "request_duration_seconds_count", {}),
        (31, "request_duration_seconds_bucket", {"le": "8.192"}),
        (30 * 24, "request_size_bytes_sum", {"proto": "udp"}),
        (30 * 40, "response_size_bytes_sum", {"proto": "udp"}),
        (30, "response_size_bytes_bucket", {"proto": "udp", "le": "100"}),
    ]:
        assert server.metric(f"coredns_dns_{sample}", **place | labels) == expected, sample
    assert server.metric("coredns_cache_hits_total", type="success", zones="test.") == 29
    assert server.metric("coredns_cache_requests_total") == 31
    assert server.metric("coredns_cache_entries") == 2
    assert server.metric("coredns_plugin_enabled", name="hosts") == 1
    assert server.metric("coredns_build_info") == 1
    assert server.metric("process_resident_memory_bytes") > 0


def test_health_measures_itself(serve):
    server = serve(". {\n health HEALTH\n prometheus METRICS\n}")
    assert server.get("HEALTH", "/health") == (200, "OK")
    assert server.get("HEALTH", "/other")[0] == 404
    assert eventually(lambda: server.metric("coredns_health_request_duration_seconds_count"))
    assert server.metric("coredns_health_request_failures_total") == 0


@pytest.mark.parametrize(("monitor", "later"), [("until-ready", 200), ("continuously", 503)])
def test_ready_asks_the_plugins_of_every_block_that_has_it(serve, tmp_path, monitor, later):
    (tmp_path / "flag.py").write_text(FLAG)
    server = serve(
        f"a {{\n ready READY\n}}\n"
        f"b {{\n python flag.py\n flag\n ready READY {{\n monitor {monitor}\n}}\n}}"
    )
    assert server.get("READY", "/ready") == (503, "flag")
    (tmp_path / "ready").touch()
    assert server.get("READY", "/ready") == (200, "OK")
    (tmp_path / "ready").unlink()
    assert server.get("READY", "/ready")[0] == later


def test_reload_follows_edits_of_the_corefile_and_new_imports(serve, tmp_path):
    corefile = "a.test {\n reload 2s 0\n whoami\n}\nimport *.server\n"
    server = serve(corefile)
    server.write(corefile + "b.test {\n whomai\n}")
    server.wait_for_log("did you mean 'whoami'")
    assert (server.rcode("a.test"), server.rcode("b.test")) == ("NOERROR", "REFUSED")
    server.write(corefile)
    server.wait_for_log("Reloading complete")
    (tmp_path / "b.server").write_text("b.test {\n whoami\n}")
    assert eventually(lambda: server.rcode("b.test") == "NOERROR")
    assert server.log.count("Reload failed") == 1


def test_bind(serve):
    server = serve(
        "a {\n bind lo 127.0.0.2 {\n except ::1\n }\n whoami\n}\nb {\n bind ::1\n whoami\n}"
    )
    asked = [("a", "127.0.0.1"), ("a", "127.0.0.2"), ("a", "::1"), ("b", "::1"), ("b", "127.0.0.1")]
    rcodes = [server.rcode(name, where=where) for name, where in asked]
    assert rcodes == ["NOERROR", "NOERROR", "REFUSED", "NOERROR", "REFUSED"]
    with pytest.raises((OSError, dns.exception.Timeout)):
        server.ask("a", where="127.0.0.3", tcp=True)


def test_an_unknown_interface_fails_a_start_but_not_a_check():
    with pytest.raises(ConfigError, match="neither an IP address nor an interface"):
        load_configuration("Corefile", ". {\n bind nope0\n}")
    assert load_configuration("Corefile", ". {\n bind nope0\n}", checking=True).warnings
