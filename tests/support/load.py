"""Steady queries in the background, with a count of what came of them."""

import contextlib
import socket
import threading
from collections import Counter

import dns.exception
import dns.message
import dns.query

MAX_QUERIES = 200_000


@contextlib.contextmanager
def under_load(port, name):
    """Ask over UDP and one TCP connection. Yields the count of each rcode, and of "lost"."""
    outcomes, done = Counter(), threading.Event()
    query = dns.message.make_query(name, "A")

    def ask(send):
        for _ in range(MAX_QUERIES):
            try:
                outcomes[send().rcode().name] += 1
            except (OSError, EOFError, dns.exception.DNSException):
                outcomes["lost"] += 1
            if done.wait(0.001):
                return

    with socket.create_connection(("127.0.0.1", port)) as stream:
        stream.setblocking(False)
        senders = [
            lambda: dns.query.udp(query, "127.0.0.1", 10, port),
            lambda: dns.query.tcp(query, "127.0.0.1", 10, sock=stream),
        ]
        threads = [threading.Thread(target=ask, args=[send]) for send in senders]
        for thread in threads:
            thread.start()
        try:
            yield outcomes
        finally:
            done.set()
            for thread in threads:
                thread.join()
