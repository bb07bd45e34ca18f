"""Run one Corefile under corepy and under the packaged CoreDNS, and compare their replies."""

import contextlib
import socket
import subprocess

import dns.flags
import dns.message
import dns.query

from tests.support.server import eventually, free_port


@contextlib.contextmanager
def packaged_coredns(folder, corefile):
    """Yield its port. The Corefile should bind 127.0.0.1 and name no port."""
    port = free_port()
    (path := folder / f"Corefile.{port}").write_text(corefile)
    command = ["coredns", "-conf", path, "-dns.port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:

        def listening():
            assert process.poll() is None, "CoreDNS refused the Corefile"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listening)
            yield port
        finally:
            process.kill()


def reply_of(port, question, **how):
    """The reply to "NAME TYPE [CLASS]", without what may differ: order and letter case."""
    query = dns.message.make_query(*question.split(), **how)
    reply = dns.query.udp(query, "127.0.0.1", 6, port, one_rr_per_rrset=True)
    sections = (reply.answer, reply.authority, reply.additional)
    return (
        reply.rcode().name,
        dns.flags.to_text(reply.flags),
        *(sorted(str(record).lower() for record in section) for section in sections),
    )


def assert_same_replies(serve, folder, corefile, questions, **how):
    ours = serve(corefile).port
    with packaged_coredns(folder, corefile) as theirs:
        for question in questions:
            assert reply_of(ours, question, **how) == reply_of(theirs, question, **how), question
