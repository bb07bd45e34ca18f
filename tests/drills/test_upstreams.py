"""A running server, and upstreams that are dead, slow, flapping or wrong."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import dns.flags
import dns.name
import pytest

from tests.support.forwarding import forward
from tests.support.server import eventually
from tests.support.upstream import answering, silent

PLUGINS = "bind 127.0.0.1; errors; prometheus METRICS; cache 300"
RIGHT, WRONG = "192.0.2.1", "203.0.113.66"
CLIENT_PATIENCE = 5


def garbage(asked):
    return [b"", b"\0", os.urandom(11), os.urandom(600), asked.wire[:2] + b"\xff" * 40]


def echo(asked):
    return asked.wire


def wrong_id(asked):
    reply = asked.reply(WRONG)
    reply.id ^= 1
    return reply


def wrong_name(asked):
    reply = asked.reply(WRONG)
    reply.question = [reply.question[0].copy()]
    reply.question[0].name = dns.name.from_text("other.test")
    return reply


def wrong_type(asked):
    wire, end = asked.reply(WRONG).to_wire(), len(asked.message.question[0].name.to_wire()) + 12
    return wire[:end] + b"\0\x1c" + wire[end + 2 :]


def no_question(asked):
    reply = asked.reply(WRONG)
    reply.question = []
    return reply


def cut_off(asked):
    return asked.reply(WRONG).to_wire()[:-2]


def pointer_loop(asked):
    wire = asked.reply(WRONG).to_wire()
    at = wire.index(b"\xc0\x0c", 12)
    return wire[:at] + (0xC000 | at).to_bytes(2) + wire[at + 2 :]


def wrong_source(asked):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.sendto(asked.reply(WRONG).to_wire(), asked.peer)


def close_in_mid_reply(asked):
    wire = asked.reply(WRONG).to_wire()
    asked.send(len(wire).to_bytes(2) + wire[:-3])
    asked.hang_up()


def close_at_once(asked):
    asked.hang_up()


def late(asked):
    time.sleep(0.8)
    return asked.reply(WRONG)


BAD_MESSAGES = [garbage, echo, wrong_id, wrong_name, wrong_type, no_question, pointer_loop]
UDP_FAULTS = [silent, late, wrong_source, *BAD_MESSAGES]
TCP_FAULTS = [silent, late, close_at_once, close_in_mid_reply, cut_off, *BAD_MESSAGES]


def by_name(faults):
    """A script that meets the query for wrong_id.test with `wrong_id`, and so on."""
    scripts = {f"{fault.__name__}.test.": fault for fault in faults}
    return lambda asked: scripts.get(asked.name, answering(RIGHT))(asked)


def for_each(faults, ask, **how):
    with ThreadPoolExecutor(len(faults)) as pool:
        names = [f"{fault.__name__}.test" for fault in faults]
        return dict(zip(names, pool.map(lambda name: ask(name, **how), names), strict=True))


def all_are(results, expected):
    assert results == dict.fromkeys(results, expected)


@pytest.mark.parametrize(("faults", "tcp"), [(UDP_FAULTS, False), (TCP_FAULTS, True)])
def test_a_bad_upstream_is_failed_over(serve, upstream, faults, tcp):
    bad = upstream(by_name(faults))
    options = "policy sequential; read_timeout 500ms"
    server = serve(forward(bad, upstream(), options=options, plugins=PLUGINS))
    all_are(for_each(faults, server.values, tcp=tcp), [RIGHT])
    assert len(bad.asked()) == len(faults)
    assert "Traceback" not in server.log


@pytest.mark.parametrize(("faults", "tcp"), [(UDP_FAULTS, False), (TCP_FAULTS, True)])
def test_alone_it_gives_servfail_and_nothing_wrong_is_cached(serve, upstream, faults, tcp):
    bad = upstream(by_name(faults))
    plugins = PLUGINS + " {; servfail 0; }"
    server = serve(forward(bad, options="read_timeout 500ms", plugins=plugins))
    all_are(for_each(faults, server.rcode, tcp=tcp), "SERVFAIL")
    bad.script = answering(RIGHT)
    all_are(for_each(faults, server.values, tcp=tcp), [RIGHT])
    assert server.values("other.test") == [RIGHT]
    assert "Traceback" not in server.log


def test_forged_datagrams_do_not_end_the_wait_for_the_real_one(serve, upstream):
    def script(asked):
        wrong_source(asked)
        forged = [fault(asked) for fault in BAD_MESSAGES if fault is not garbage]
        return [*garbage(asked), *forged, asked.reply(RIGHT)]

    resolver = upstream(script)
    server = serve(forward(resolver, options="max_connect_attempts 1", plugins=PLUGINS))
    assert server.values("a.test") == [RIGHT]
    assert server.metric("corepy_forward_replies_ignored_total") == 11


def test_with_the_default_times_the_client_hears_before_it_gives_up(serve, upstream):
    quiet = [upstream(silent) for _ in range(3)]
    spare = f"forward spare.test {quiet[0]} {upstream()} {{; policy sequential; }}"
    server = serve(forward(*quiet, plugins=f"{PLUGINS}; {spare}"))
    with ThreadPoolExecutor() as pool:
        lost = pool.submit(server.rcode, "a.test", timeout=CLIENT_PATIENCE)
        assert server.values("spare.test", timeout=CLIENT_PATIENCE) == [RIGHT]
        assert lost.result() == "SERVFAIL"
    assert [len(each.asked("a.test.")) for each in quiet] == [1, 1, 1]
    server.wait_for_log("plugin/errors: 2 a.test. A: read udp 127.0.0.1:")
    server.wait_for_log(": i/o timeout\n")


def test_a_dead_upstream_is_named_in_the_log_and_the_metrics(serve, upstream):
    (dead := upstream()).stop()
    server = serve(forward(dead, options="health_check 20ms", plugins=PLUGINS))
    assert server.rcode("a.test") == server.rcode("b.test", tcp=True) == "SERVFAIL"
    server.wait_for_log(f"->{dead}: read: connection refused")
    server.wait_for_log(f"dial tcp {dead}: connect: connection refused")
    server.wait_for_log(f"upstream {dead} is down")
    assert server.metric("coredns_proxy_healthcheck_failures_total", to=str(dead)) > 2
    dead.start()
    server.wait_for_log(f"upstream {dead} is back")
    assert server.values("c.test") == [RIGHT]
    labels = {"proxy_name": "forward", "to": str(dead), "rcode": "NOERROR"}
    assert server.metric("coredns_proxy_request_duration_seconds_count", **labels) == 1


def test_a_flapping_upstream_loses_no_query(serve, upstream):
    flapping, numbers = upstream(answering("192.0.2.2")), count()
    options = "policy sequential; health_check 10ms; read_timeout 500ms"
    server = serve(forward(flapping, upstream(), options=options, plugins=PLUGINS))

    def ask(tcp):
        [address] = server.values(f"{next(numbers)}.test", tcp=tcp)
        return address

    for tcp in (False, True) * 3:
        flapping.stop()
        assert {ask(tcp) for _ in range(10)} == {RIGHT}
        flapping.start()
        eventually(lambda tcp=tcp: ask(tcp) == "192.0.2.2")


def test_a_truncated_reply_is_relayed_but_not_cached(serve, upstream):
    def script(asked):
        return asked.reply(WRONG, flags="TC") if asked.transport == "udp" else asked.reply(RIGHT)

    server = serve(forward(upstream(script), plugins=PLUGINS))
    for _ in range(3):
        assert server.ask("a.test").flags & dns.flags.TC
    assert server.values("a.test", tcp=True) == [RIGHT]
