"""However a process came to the cluster's present state, it gives the same answers."""

import time

import pytest

from tests.support.churn import Churn
from tests.support.cluster import start_cluster
from tests.support.informed import corefile, through, wait_until_live
from tests.support.server import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Not the shared one, where the cluster IPs that are handed out might be another test's."""
    with start_cluster(tmp_path_factory.mktemp("cluster")) as own:
        yield own


def start(serve, namespace, source):
    return wait_until_live(serve(corefile(source, "pods verified", f"namespaces {namespace}")))


def kinds_of(answers):
    return {(type, rcode) for (_, type), (rcode, _) in answers.items()}


@pytest.mark.parametrize("seed", [1, 2])
def test_changes_and_cuts_end_like_a_fresh_start(serve, cluster, relay, namespace, seed):
    server = start(serve, namespace, through(cluster, relay))
    churn = Churn(cluster.api, namespace, seed)
    for _ in range(12):
        fault = churn.chance.choice(["none", "drop", "lose", "cut", "long cut"])
        if fault == "lose":
            relay.silence()
        elif "cut" in fault:
            relay.cut()
        for _ in range(12):
            churn.step()
        # This also fills the cache and the replay table with what must not outlive a change.
        assert all(rcode != "SERVFAIL" for rcode, _ in churn.answers(server).values())
        time.sleep(1.5 if fault == "long cut" else 0.1)
        if "cut" in fault:
            relay.restore()
        elif fault != "none":
            relay.drop()

    expected = churn.answers(start(serve, namespace, f"kubeconfig {cluster.reader_kubeconfig}"))
    assert kinds_of(expected) >= {(type, "NOERROR") for type in ("A", "SRV", "PTR")}
    eventually(lambda: churn.answers(server) == expected, 5)
    assert "Traceback" not in server.log


def test_two_processes_give_the_same_answers(serve, cluster, namespace):
    source = f"kubeconfig {cluster.reader_kubeconfig}"
    first, second = start(serve, namespace, source), start(serve, namespace, source)
    churn, states = Churn(cluster.api, namespace, seed=3), set()

    def agreed():
        answers = churn.answers(first)
        return answers == churn.answers(second) and answers

    for _ in range(15):
        for _ in range(8):
            churn.step()
            for server in (first, second):
                server.ask(*churn.chance.choice(list(churn.questions())))
        states.add(repr(eventually(agreed, 5)))
    assert len(states) > 10
