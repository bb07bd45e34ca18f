"""TSIG, updates and signed transfers, on the encrypted transports."""

import dns.message
import dns.update

from tests.support.encrypted import SCHEMES, framed, query, read_message, values
from tests.support.zones import KEY, TSIG


def test_signed_updates_and_a_signed_transfer(start):
    tsig = TSIG.replace("}", "require AXFR\n}")
    server = start(f"{tsig}\nupdate z.example\ntransfer {{\nto *\n}}")

    def sent(scheme, key):
        update = dns.update.UpdateMessage("z.example.", keyring=key, id=0)
        for number in range(40):
            update.add(f"n{number}.{scheme}", 60, "TXT", "x" * 250)
        wire = server.exchange(scheme, update.to_wire(max_size=65535))
        reply = dns.message.from_wire(wire, keyring=key, request_mac=update.mac)
        return reply.rcode().name, reply.had_tsig

    for scheme in SCHEMES:
        assert sent(scheme, None) == ("REFUSED", False)
        assert sent(scheme, KEY) == ("NOERROR", True)
        assert values(server.exchange(scheme, query(f"n0.{scheme}.z.example", "TXT")))

    # As external-dns lists a zone under --rfc2136-use-tls.
    axfr = dns.message.make_query("z.example.", "AXFR")
    axfr.use_tsig(KEY)
    with server.connect("tls") as sock, sock.makefile("rb") as stream:
        assert sock.version() == "TLSv1.3"
        sock.sendall(framed(axfr.to_wire()))
        kinds, context, messages = [], None, 0
        while kinds.count("SOA") < 2:
            how = {"request_mac": axfr.mac, "xfr": True, "tsig_ctx": context, "multi": True}
            reply = dns.message.from_wire(read_message(stream), keyring=KEY, **how)
            assert reply.had_tsig
            assert reply.answer
            kinds += [records.rdtype.name for records in reply.answer]
            context, messages = reply.tsig_ctx, messages + 1
    assert kinds.count("TXT") == 40 * len(SCHEMES)
    assert messages > 1
