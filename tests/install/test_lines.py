"""Adding lines to a Corefile, and what CoreDNS makes of them while its pods still run."""

import signal

import dns.message
import dns.query
import pytest

from corepy import parse_corefile
from corepy_commands.deploy.corefile import with_directive, without_added_lines
from tests.lab import sandbox
from tests.support.needs import needs
from tests.support.server import eventually, free_port

ON_LINES_OF_THEIR_OWN = [
    ". {\n    log\n}\n",
    ". {\r\n\tlog\r\n}",
    ". {\n}\n",
    "(s) {\n log\n}\na b {\n import s\n cache {\n  success 9\n }\n} # }\nc {\n import s\n}\n",
    ".:53\nlog\n",
    ".:53 {\n cache {\n }\n",
    '. {\n  chaos "a\n}\nb"\n}\n',
]
CROWDED = [
    ". { log }",
    "a { log } b { errors }\n",
    ". {\n  cache { success 9 } } # }\n",
    '. { chaos "}" {$NAME} }\n',
    ".:53\nlog",
]


def names(text):
    return [[d.name for d in block.directives] for block in parse_corefile("C", text).blocks]


@pytest.mark.parametrize("text", ON_LINES_OF_THEIR_OWN + CROWDED)
def test_each_block_gets_the_line_once(text):
    changed = with_directive("C", text, "control")
    assert names(changed) == [[*block, "control"] for block in names(text)]
    assert with_directive("C", changed, "control") == changed
    assert names(without_added_lines(changed)) == names(text)
    assert (without_added_lines(changed) == text) == (text not in CROWDED)


@needs("coredns")
def test_coredns_goes_on_answering_when_it_reloads_the_added_lines(tmp_path):
    port, corefile, log = free_port(), tmp_path / "Corefile", tmp_path / "log"
    corefile.write_text(f".:{port} {{\n    bind 127.0.0.1\n    whoami\n}}\n")

    def answers():
        return dns.query.udp(dns.message.make_query("a.test", "A"), "127.0.0.1", 1, port).additional

    with sandbox.running(["coredns", "-conf", str(corefile)], log) as coredns:
        sandbox.wait_for(answers, "CoreDNS")
        corefile.write_text(with_directive("C", corefile.read_text(), "control"))

        def refused():
            coredns.send_signal(signal.SIGUSR1)
            return "Unknown directive 'control'" in log.read_text()

        eventually(refused)
        sandbox.wait_for(answers, "CoreDNS")
