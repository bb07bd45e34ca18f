import pytest


@pytest.mark.asyncio
async def test_a_corefile(start_corepy):
    dns = start_corepy("""
        .:53 {
            cache
            hosts {
                192.0.2.1 web.test
            }
        }""")
    async with dns.add_record("web.test. 5 IN A 192.0.2.2"):
        assert dns.ask("web.test").values == ["192.0.2.2"]
    assert dns.ask("web.test").values == ["192.0.2.1"]
