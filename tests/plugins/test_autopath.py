import pytest

from corepy import ConfigError, collect_metrics, load_configuration
from corepy.testing import Harness
from tests.lab.objects import pod, service
from tests.support.store import manifest

SHOP, DATA = "10.244.0.5", "10.244.0.6"
ADDED, OWN = "10.244.0.7", "10.244.0.8"


def resolver(asked):
    if asked.name == "broken.test.":
        return asked.reply(rcode="SERVFAIL")
    if asked.name not in ("example.com.", "wiki.corp.test.", "wiki.a.test.", "mail.b.test."):
        return asked.reply(rcode="NXDOMAIN")
    return asked.reply("192.0.2.1") if asked.type == "A" else asked.reply()


@pytest.fixture
async def cluster_dns(tmp_path, upstream, monkeypatch):
    (tmp_path / "resolv.conf").write_text("search corp.test\n")
    monkeypatch.setattr(
        "corepy_plugins.shared.search_domains.RESOLV_CONF", tmp_path / "resolv.conf"
    )
    pods = pod("shop/a", SHOP), pod("data/a", DATA)
    own = [pod("shop/added", ADDED), pod("shop/own", OWN)]
    own[0]["spec"]["dnsConfig"] = {"searches": ["b.test"]}
    own[1]["spec"] |= {"dnsPolicy": "None", "dnsConfig": {"searches": ["a.test"]}}
    manifest(tmp_path, *pods, *own, service("data/db", "10.96.0.7", ":1"))
    corefile = f""". {{
        autopath @kubernetes
        cache
        kubernetes cluster.local {{
            manifests cluster.json
        }}
        forward . {upstream(resolver)}
    }}"""
    async with Harness(corefile, folder=tmp_path) as server:
        yield server


@pytest.mark.parametrize(
    ("stem", "type", "rcode", "values"),
    [
        ("db.data", "A", "NOERROR", ["db.data.svc.cluster.local.", "10.96.0.7"]),
        ("db.data.svc", "A", "NOERROR", ["db.data.svc.cluster.local.", "10.96.0.7"]),
        ("wiki", "A", "NOERROR", ["wiki.corp.test.", "192.0.2.1"]),
        ("example.com", "A", "NOERROR", ["example.com.", "192.0.2.1"]),
        ("example.com", "AAAA", "NOERROR", []),
        ("nothing.test", "A", "NXDOMAIN", []),
        ("broken.test", "A", "SERVFAIL", []),
    ],
)
async def test_it_walks_a_pods_search_path(cluster_dns, stem, type, rcode, values):
    name = f"{stem}.shop.svc.cluster.local."
    for _ in range(3):
        reply = await cluster_dns.ask(name, type, client=SHOP)
        assert (reply.rcode, reply.values) == (rcode, values)
        assert not values or reply.answer[0].startswith(name)


async def test_one_clients_answer_never_goes_to_another(cluster_dns):
    for client in [SHOP] * 3 + [DATA] * 3 + ["10.9.9.9"] * 3 + [SHOP]:
        reply = await cluster_dns.ask("example.com.shop.svc.cluster.local", client=client)
        assert reply.rcode == ("NOERROR" if client == SHOP else "NXDOMAIN")


async def test_it_counts_the_walks_that_succeed(cluster_dns):
    def count():
        (metric,) = (x for x in collect_metrics() if x.name == "coredns_autopath_success_total")
        return sum(cell.value for cell in metric.series.values())

    before = count()
    for stem in ["example.com", "nothing.test"] * 3:
        await cluster_dns.ask(f"{stem}.shop.svc.cluster.local", client=SHOP)
    assert count() == before + 3


async def test_the_search_path_of_a_file(tmp_path, upstream):
    long = ".".join(["x" * 60] * 4)
    path = tmp_path / "resolv.conf"
    path.write_text(f"\ufeffdomain old.test\r\nsearch\tA.test {long} a..b b.test. # c.test")
    async with Harness(f". {{\n autopath {path}\n forward . {upstream(resolver)}\n}}") as server:
        assert (await server.ask("wiki.a.test")).values == ["192.0.2.1"]
        assert (await server.ask("mail.a.test")).values == ["mail.b.test.", "192.0.2.1"]
        assert (await server.ask("example.com.a.test")).values == ["example.com.", "192.0.2.1"]
        assert (await server.ask("example.com.b.test")).rcode == "NXDOMAIN"
        assert (await server.ask("a.test")).rcode == "NXDOMAIN"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("", "RESOLV-CONF"), ("/nowhere", "cannot read"), ("@whoami", "does not know search paths")],
)
def test_refusals(arguments, message):
    with pytest.raises(ConfigError, match=message):
        load_configuration("Corefile", f". {{\n autopath {arguments}\n whoami\n}}")


def test_an_absent_plugin_gets_a_warning():
    (warning,) = load_configuration("Corefile", ". {\n autopath @kubernetes\n}").warnings
    assert "no plugin 'kubernetes'" in warning


async def test_a_pods_own_search_domains_count(cluster_dns):
    reply = await cluster_dns.ask("mail.shop.svc.cluster.local", client=ADDED)
    assert reply.values == ["mail.b.test.", "192.0.2.1"]
    assert (await cluster_dns.ask("wiki.shop.svc.cluster.local", client=OWN)).rcode == "NXDOMAIN"
