import dns.exception
import dns.flags
import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness

COREFILE = """. {
    bind 127.0.0.1
    faults {
        name db.* rcode SERVFAIL count 2
        name big.test truncate
        name gone.test drop type AAAA
    }
    faults {
        name *.example.com
        rcode REFUSED
        client 127.0.0.2/32
        duration 1m

        name slow.test
        delay 10ms
        probability 1
        seed 3
    }
    whoami
}"""


def test_over_sockets(serve):
    server = serve(COREFILE)
    assert [server.rcode("db.test") for _ in range(3)] == ["SERVFAIL", "SERVFAIL", "NOERROR"]
    assert server.ask("big.test").flags & dns.flags.TC
    assert server.rcode("gone.test") == server.rcode("slow.test") == "NOERROR"
    with pytest.raises(dns.exception.Timeout):
        server.ask("gone.test", "AAAA", timeout=0.2)
    assert server.rcode("a.b.example.com", source="127.0.0.2") == "REFUSED"
    assert server.rcode("a.b.example.com") == "NOERROR"


async def test_a_look_up_that_a_fault_missed_is_not_cached_for_its_client():
    corefile = """. {
        faults {
            name b.test rcode REFUSED client 127.0.0.2/32
        }
        cache
        template IN A a.test {
            answer "a.test. 60 CNAME b.test."
        }
        template IN A b.test {
            answer "b.test. 60 A 192.0.2.1"
        }
    }"""
    async with Harness(corefile) as server:
        for _ in range(2):
            assert (await server.ask("a.test")).values == ["b.test.", "192.0.2.1"]
            assert (await server.ask("a.test", client="127.0.0.2")).values == ["b.test."]


async def test_a_duration_begins_again_at_a_reload():
    async with Harness(COREFILE) as server:
        assert (await server.ask("a.example.com", client="127.0.0.2")).rcode == "REFUSED"
        server.skip(61)
        assert (await server.ask("a.example.com", client="127.0.0.2")).rcode == "NOERROR"
        assert await server.reload()
        assert (await server.ask("a.example.com", client="127.0.0.2")).rcode == "REFUSED"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", ":2: faults: the faults go in braces"),
        ("name a drop\nname b", ":4: faults: a fault has exactly one of"),
        ("drop", ":3: faults: the name is missing"),
        ("name a\nrcode BROKEN", ":4: faults: rcode: 'BROKEN' is not"),
        ("name a\ndelay", ":4: faults: delay needs a value"),
        ("name a rcode 2\nrcode 3", ":4: faults: this fault has rcode twice"),
        ("name a dorp", "did you mean 'drop'"),
        ("db.* drop", "write: name db.*"),
        ("name a drop {\ncount 1\n}", "has no option 'count'"),
        ("name a drop namespace shop", ":3: faults: a client's namespace is known only"),
    ],
)
def test_errors_name_the_line(lines, message):
    with pytest.raises(ConfigError) as refusal:
        load_configuration("Corefile", f". {{\nfaults {{\n{lines}\n}}\n}}")
    assert message in str(refusal.value)
