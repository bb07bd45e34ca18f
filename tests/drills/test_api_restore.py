"""etcd goes back to an older copy. The API server says nothing of that to a watch."""

import signal

import pytest

from tests.support.informed import STALE, App, corefile, through, wait_until_live
from tests.support.relay import Gateway, Relay
from tests.support.server import eventually


def version_of(api):
    return int(api.call("GET", "/api/v1/services")["metadata"]["resourceVersion"])


@pytest.mark.needs("etcdctl")
def test_a_restored_cluster_is_listed_again(serve, private_cluster):
    """One restore serves all cases, for it is slow."""
    cluster, direct = private_cluster, f"kubeconfig {private_cluster.reader_kubeconfig}"
    with Relay(cluster.port) as relay, Gateway(cluster, cluster.reader_token) as gateway:
        gateway.splicing = True
        back = App(cluster.api, "default", "back")
        cluster.back_up()
        back.delete()
        gone = [App(cluster.api, "default", f"gone{number}") for number in range(30)][-1]
        known = version_of(cluster.api)
        sources = direct, direct, through(cluster, relay), *[f"endpoint {gateway.url}"] * 2
        servers = [serve(corefile(source), wait=False) for source in sources]
        behind, overtaken, silenced, spliced, never_stopped = map(wait_until_live, servers)
        assert all(gone.is_served_by(server) and back.is_denied_by(server) for server in servers)

        def go_on(server):
            server.process.send_signal(signal.SIGCONT)

            def is_right():
                says_so = server.metric(STALE) == 0
                is_so = gone.is_denied_by(server) and back.is_served_by(server)
                assert is_so or not says_so, "it reports that it is up to date"
                return says_so

            eventually(is_right, 30)

        try:
            for server in behind, overtaken, silenced, spliced:
                server.process.send_signal(signal.SIGSTOP)
            relay.silence()
            cluster.restore()
            assert version_of(cluster.api) < known
            go_on(behind)
            while version_of(cluster.api) <= known:
                App(cluster.api, "default", f"new{version_of(cluster.api)}")
            for server in overtaken, silenced, spliced:
                go_on(server)
        finally:
            for server in servers:
                server.process.send_signal(signal.SIGCONT)
        eventually(
            lambda: gone.is_denied_by(never_stopped) and back.is_served_by(never_stopped), 30
        )
