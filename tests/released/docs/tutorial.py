import pytest
from hello import Hello

from corepy import ConfigError
from corepy.testing import Harness

pytestmark = pytest.mark.asyncio
DIRECTIVE = "hello hello.test 192.0.2.2"


async def test_it_answers_its_name():
    async with Harness.for_plugin(Hello, DIRECTIVE) as server:
        reply = await server.ask("Hello.Test")
    assert reply.values == ["192.0.2.2"]


async def test_it_passes_other_names_on():
    upstream = ["other.test. 60 IN A 192.0.2.3"]
    async with Harness.for_plugin(Hello, DIRECTIVE, upstream=upstream) as server:
        assert (await server.ask("other.test")).answer == upstream
        assert (await server.ask("missing.test")).rcode == "NXDOMAIN"


async def test_it_refuses_a_bad_address():
    with pytest.raises(ConfigError, match="Corefile:2: hello:"):
        async with Harness.for_plugin(Hello, "hello hello.test nonsense"):
            pass
