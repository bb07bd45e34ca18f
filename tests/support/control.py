"""A corepy process with `control`, and raw HTTP calls to it."""

import http.client
import json
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

from tests.support.server import Process

NOTHING_ELSE = f'file "{Path(__file__).with_name("empty.zone")}" .'
COREFILE = """
. {
    bind 127.0.0.1
    control CONTROL
    cache 300
    hosts {
        192.0.2.1 api.example.com deep.api.example.com example.com db db.shop.test other.test
        2001:db8::1 api.example.com
        fallthrough
    }
    NOTHING_ELSE
}
""".replace("NOTHING_ELSE", NOTHING_ELSE)


def call(server, method, path, body=None, **headers):
    """Status and decoded JSON. A body that is not bytes is sent as JSON."""
    if body is not None:
        headers = {"Content_Type": "application/json"} | headers
        body = body if isinstance(body, bytes) else json.dumps(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
    with closing(http.client.HTTPConnection("127.0.0.1", server.ports["CONTROL"], timeout=20)) as c:
        c.request(method, path, body, headers)
        reply = c.getresponse()
        data = reply.read()
    return reply.status, json.loads(data) if data.startswith((b"{", b"[")) else data


def post(server, path, **body):
    status, made = call(server, "POST", path, body)
    assert status == 201, made
    return made["id"]


def listed(server, path):
    status, items = call(server, "GET", path)
    assert status == 200, items
    return items


@pytest.fixture(scope="session")
def _controlled_process(tmp_path_factory):
    """A function that gives the process with replay, or the one without."""
    with ExitStack() as stack:

        @cache
        def start(replaying):
            env = {"COREPY_REPLAY": str(int(replaying))}
            process = Process(tmp_path_factory.mktemp("control"), COREFILE, env=env)
            stack.callback(process.stop)
            process.wait_until_listening()
            return process

        yield start


@pytest.fixture
def server(_controlled_process, replaying):
    """A shared process with no records, no faults and an empty journal."""
    process = _controlled_process(replaying)
    for path in ("/records", "/faults", "/queries"):
        assert call(process, "DELETE", path)[0] == 204
    yield process
    assert "Traceback" not in process.log
