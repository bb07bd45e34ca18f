"""With COREPY_SELF_TEST set, `ready` waits for one real query through the whole chain."""

import pytest

from tests.support.server import eventually

POD = {"COREPY_SELF_TEST": "127.0.0.1", "KUBERNETES_PORT_443_TCP_ADDR": "10.96.0.1"}


def corefile(address):
    return (
        f". {{\n ready READY\n hosts {{\n {address} kubernetes.default.svc.cluster.local\n }}\n}}"
    )


@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        (corefile("192.0.2.1"), "got 192.0.2.1, not 10.96.0.1"),
        (". {\n ready READY\n}", "got SERVFAIL and no address"),
    ],
)
def test_a_pod_is_ready_from_its_first_right_answer_on(serve, broken, problem):
    server = serve(broken, env=POD)
    server.wait_for_log(problem)
    assert server.get("READY", "/ready") == (503, "self-test")
    assert server.reload(corefile("10.96.0.1"))
    eventually(lambda: server.get("READY", "/ready")[0] == 200)
    assert server.reload(broken)
    assert server.get("READY", "/ready")[0] == 200
