"""What the tests of tsig, update and secondary share."""

import base64

import dns.message
import dns.tsig

SECRET = base64.b64encode(b"a secret only for these tests...").decode()
KEY = dns.tsig.Key("key.test.", SECRET)
TSIG = f"tsig {{\nsecret key.test. {SECRET}\n}}"


def zone_text(serial=7, more="", timers="2h 1h 2w 5m"):
    return f"$TTL 300\n@ SOA ns admin {serial} {timers}\n@ NS ns\nns A 10.0.0.53\n{more}\n"


async def exchange(server, message, **how):
    """Hand a dnspython message to a Harness. If it is signed, the reply's signature is checked."""
    (wire,) = await server.send(message.to_wire(max_size=65535), **how)
    return dns.message.from_wire(wire, keyring=message.keyring, request_mac=message.mac)


def write_whole(path, text):
    """So that a server that follows the file never reads half of it."""
    (draft := path.with_name("..draft")).write_text(text)
    draft.replace(path)
