"""DNS over QUIC."""

import asyncio
import io
import random
import socket

import dns.edns
import pytest

from tests.support.encrypted import HOST, answers, framed, query, read_message, values

COUNTING = """
import asyncio, corepy
class Counting(corepy.Plugin):
    name = "counting"
    running = most = 0
    async def serve(self, request, next):
        self.running += 1
        self.most = max(self.most, self.running)
        await asyncio.sleep(0.05)
        self.running -= 1
        return request.reply(f"{request.name} 0 A 0.0.0.{self.most}")
"""


async def test_more_queries_than_streams_are_allowed_at_once(server):
    async with server.quic() as client:
        replies = await asyncio.gather(*(client.ask(query()) for _ in range(300)))
    assert set(map(answers, replies)) == {1}


async def test_a_zone_transfer_comes_on_one_stream(server):
    async with server.quic() as client:
        stream = io.BytesIO(await client.send(framed(query("large.example", "AXFR"))))
    counts = [answers(message) for message in iter(lambda: read_message(stream), b"")]
    assert sum(counts) == 803 and len(counts) > 1


@pytest.mark.parametrize(
    "sent",
    [
        framed(b"\0\7" + query()[2:]),
        framed(query(use_edns=0, options=[dns.edns.GenericOption(11, b"")])),
        framed(query())[:-1],
        framed(query()) * 2,
        framed(query()[:-3]),
        framed(b""),
        framed(query() + bytes(8192)),
    ],
    ids=["id", "keepalive", "short", "two", "damaged", "empty", "long"],
)
async def test_a_protocol_error_closes_the_connection(server, sent):
    async with server.quic() as client:
        with pytest.raises(ConnectionError):
            await client.send(sent)
        assert client.error_code == 2


def test_noise_is_ignored(server):
    noise = random.Random(1)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for start in (b"", b"\x40", b"\xc0\0\0\0\1\x08", b"\xc0\0\0\0\1\x0812345678\0\0\x44\x00"):
            for size in (0, 20, 1200):
                sock.sendto(start + noise.randbytes(size), (HOST, server.port_of["quic"]))
    assert values(server.exchange("quic", query())) == ["192.0.2.1"]


@pytest.mark.parametrize(("option", "most"), [("max_streams 1", 3), ("worker_pool_size 2", 2)])
async def test_limits_on_three_connections(start, tmp_path, option, most):
    (tmp_path / "counting.py").write_text(COUNTING)
    server = start(f"python counting.py\n counting\n quic {{\n {option}\n }}", schemes=["quic"])
    async with server.quic() as a, server.quic() as b, server.quic() as c:
        replies = await asyncio.gather(*(client.ask(query()) for client in (a, b, c) * 4))
    assert 1 < max(int(values(reply)[0].split(".")[-1]) for reply in replies) <= most


async def test_an_idle_connection_and_a_slow_stream_are_closed(start):
    server = start("timeouts {\n read 1s\n idle 1s\n }", schemes=["quic"])
    async with server.quic() as idle, server.quic() as slow:
        await idle.ask(query())
        _, writer = await slow.create_stream()
        writer.write(b"\0")
        await asyncio.wait_for(asyncio.gather(idle.wait_closed(), slow.wait_closed()), 20)
        assert (idle.error_code, slow.error_code) == (0, 0)
