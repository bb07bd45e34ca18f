"""Each short cut in corepy.wire must agree with the general code beside it."""

import random
from collections import Counter
from contextlib import suppress
from struct import pack

from msgspec.structs import replace

from corepy.wire import scanner
from corepy.wire.names import decode_name, read_name
from corepy.wire.query import HEADER, BadQueryError, parse_query

OPT = b"\0\0\x29\x04\xd0\0\0\x80\0\0\0"
OPT_WITH_NSID = OPT[:-1] + b"\x04\0\x03\0\0"
QUESTION = b"\1a\4test\0\0\1\0\1"


def mostly(chance, usual, *others):
    return usual if chance.random() < 0.9 else chance.choice(others)


def damaged(chance, data):
    at, byte = chance.randrange(len(data)), chance.randbytes(1)
    return mostly(chance, data, data[:at], data + byte, data[:at] + byte + data[at + 1 :])


def random_query(chance):
    sizes = chance.choices([1, 2, 3, 10, 31, 32], k=chance.randrange(4))
    # Names of 254 to 257 bytes, and labels around the longest of the short cut and of DNS.
    sizes = mostly(chance, sizes, [31] * 7 + [chance.randint(28, 31)], [3, 33], [3, 63], [64])
    letters = mostly(chance, b"azAZ09-_", b"a.", b"a\\", b"a \n\0", b"a*/@", bytes(range(256)))
    name = b"".join(bytes([size, *chance.choices(letters, k=size)]) for size in sizes)
    flags = chance.getrandbits(11) | mostly(chance, 0, *(1 << bit for bit in range(11, 16)))
    rest = chance.choice([b"", OPT, OPT_WITH_NSID])
    counts = [mostly(chance, usual, usual, 0, 1, 2, 257) for usual in (1, 0, 0, bool(rest))]
    header = HEADER.pack(chance.getrandbits(16), flags, *counts)
    return damaged(chance, header + name + b"\0" + chance.randbytes(4) + rest)


def test_a_name_is_spelled_alike_with_and_without_the_short_cut():
    chance, ways = random.Random(0), Counter()
    for _ in range(5000):
        data = random_query(chance)
        with suppress(BadQueryError):
            query = parse_query(data)
            assert query.qname == read_name(data, 12)[0], data
            assert query.name == decode_name(query.qname.lower()), data
            ways["\\" in query.name] += 1
    assert min(ways[True], ways[False]) > 100


def test_a_control_byte_does_not_pass_for_the_dot_before_a_long_label():
    name = b"\3a\1b" + bytes([ord("-")]) + b"x" * 45 + b"\0"
    query = parse_query(HEADER.pack(1, 0, 1, 0, 0, 0) + name + b"\0\1\0\1")
    assert query.name == "a\\001b." + "x" * 45 + "."


def random_reply(chance):
    """The message, and the numbers of answers and additional records that it claims."""
    kind, width = chance.choice([(1, 4), (28, 16)])
    ttl, records = chance.choice([0, 10, 300, 2**31 - 1]), []
    for _ in range(chance.randint(1, 4)):
        usual = kind, 1, ttl, width
        others = (kind, 1, ttl ^ 1, width), (kind, 3, ttl, width), (29 - kind, 1, ttl, 20 - width)
        fields = mostly(chance, usual, *others, (kind, 1, ttl, 20 - width))
        owner = mostly(chance, b"\xc0\x0c", b"\xc0\x0c", b"\xc0\x0e")
        records.append(owner + pack("!HHIH", *fields) + chance.randbytes(fields[-1]))
    opt = mostly(chance, chance.choice([b"", OPT]), OPT_WITH_NSID)
    answers = len(records) + mostly(chance, 0, -1, 1)
    additionals = mostly(chance, int(bool(opt)), 0, 1, 2)
    return bytes(12) + QUESTION + damaged(chance, b"".join(records) + opt), answers, additionals


def test_a_reply_of_addresses_is_read_as_any_other():
    chance, start, ways = random.Random(0), 12 + len(QUESTION), Counter()
    for _ in range(5000):
        message, answers, additionals = random_reply(chance)
        if short := scanner.only_addresses(message, start, answers, additionals):
            body, edns = scanner.scan(message, start, (answers, 0, additionals))
            # Only the short cut knows that every owner is a pointer.
            assert short == (replace(body, compressed=True), edns), message
        ways[short is not None] += 1
    assert min(ways[True], ways[False]) > 1000
