from contextlib import asynccontextmanager

import pytest

from corepy.testing import Harness
from tests.plugins.ingress.objects import NGINX, OUTSIDE_RECORDS, PROXY
from tests.support.dns_objects import write_manifests

COREFILE = """. {
    cache 300
    DIRECTIVE
    kubernetes cluster.local {
        manifests cluster.yaml
    }
    forward . UPSTREAM
}"""


@pytest.fixture(autouse=True)
def node_searches(tmp_path, monkeypatch):
    """Call it with the node's search domains. There are none until then."""
    path = tmp_path / "resolv.conf"
    monkeypatch.setattr("corepy_plugins.shared.search_domains.RESOLV_CONF", path)
    return lambda *domains: path.write_text(f"search {' '.join(domains)}\n")


@pytest.fixture
def corefile(upstream):
    outside = upstream(lambda asked: asked.reply(OUTSIDE_RECORDS[asked.type]))
    return COREFILE.replace("UPSTREAM", str(outside))


@pytest.fixture
def running(tmp_path, corefile):
    @asynccontextmanager
    async def start(*objects, directive="ingress"):
        write_manifests(tmp_path, NGINX, PROXY, *objects)
        async with Harness(corefile.replace("DIRECTIVE", directive), folder=tmp_path) as server:
            yield server

    return start
