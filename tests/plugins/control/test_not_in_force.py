"""The names of an object that is invalid, in conflict or over a limit never go upstream."""

import pytest

from corepy_plugins.control.objects import limits
from tests.plugins.control.walks import CLUSTER, GITHUB, OTHER, PAY, STUB, walk
from tests.support.dns_objects import dns_fault, dns_record, write_manifests
from tests.support.watching import until

NAME, MOCK = "api.pay.example", "api.pay.example CNAME stub"


def record(spec):
    return dns_record("shop/x") | {"spec": spec}


async def edit(server, *objects):
    """Wait until the server has read exactly these objects."""
    write_manifests(server.configuration.path.parent, *CLUSTER, *objects)
    tracker = server.plugin("control")._state.objects
    wanted = sorted(str(sorted(item["spec"].items())) for item in objects)
    await until(
        lambda: sorted(str(sorted(x.document["spec"].items())) for x in tracker.all()) == wanted
    )
    await until(lambda: not tracker._settling)


@pytest.mark.parametrize(
    "broken",
    [
        dns_record("shop/x", MOCK, "b.test A 10.0.0"),
        dns_record("shop/x", f"{NAME} CNAM stub"),
        dns_record("shop/x", "*.pay.example A"),
        dns_record("shop/x", MOCK, podSelector={"app": "web"}),
        dns_record("shop/x", MOCK, f"{NAME} A 10.0.0.1"),
        record({"records": MOCK}),
        record({"record": [MOCK]}),
        record({"records": [{NAME: "10.0.0.1"}]}),
        dns_fault("shop/x", name=NAME, rcode="NXDOMAN"),
        dns_fault("shop/x", name=NAME, rcod="NXDOMAIN"),
        dns_fault("shop/x", name="*.example", answer=["10.0.0"]),
        dns_fault("shop/x", outside=True, drop=True, **{"except": ["*.github.com", "https://a.b"]}),
        dns_fault("kube-system/x", name=NAME, drop=True, count=0, namespace="shop"),
    ],
    ids=lambda item: str(item["spec"])[:60],
)
@pytest.mark.replay("either")
async def test_a_server_that_never_saw_it_valid_blocks_its_names(running, broken, caplog):
    async with running(broken) as server:
        assert await walk(server, NAME) == "SERVFAIL"
        assert await walk(server, "pay") != PAY
        assert await walk(server, NAME, OTHER) == PAY
        assert (await walk(server, "stub"), await walk(server, "api.github.com")) == (STUB, GITHUB)
    assert "until then its names get SERVFAIL" in caplog.text


@pytest.mark.parametrize(
    ("good", "bent", "typo"),
    [
        (dns_record("shop/x", MOCK), STUB, dns_record("shop/x", "api..example CNAME stub")),
        (
            dns_fault("shop/x", name=NAME, drop=True),
            "DROPPED",
            dns_fault("shop/x", nam=NAME, drop=True),
        ),
    ],
    ids=["record", "fault"],
)
async def test_a_typo_in_the_name_itself_leaves_the_old_name_blocked(running, good, bent, typo):
    async with running(good) as server:
        for objects, outcome in [
            ([typo], "SERVFAIL"),
            ([good], bent),
            ([typo], "SERVFAIL"),
            ([], PAY),
        ]:
            await edit(server, *objects)
            assert [await walk(server, NAME) for _ in range(3)] == [outcome] * 3


@pytest.mark.parametrize("fields", [{"delay": "soon"}, {"rcode": "X", "probability": 0.1}])
async def test_a_fault_that_would_have_let_its_names_through_blocks_nothing(running, fields):
    async with running(dns_fault("shop/x", name=NAME, **fields)) as server:
        assert await walk(server, NAME) == PAY


async def test_a_broken_fault_for_all_names_leaves_the_clusters_own(running):
    async with running(dns_fault("kube-system/x", name="*", rcode="X")) as server:
        assert (await walk(server, "stub"), await walk(server, NAME)) == (STUB, "SERVFAIL")


async def test_the_loser_of_a_conflict_blocks_only_what_the_winner_does_not_answer(running):
    winner = dns_record("shop/a", MOCK)
    loser = dns_record("shop/b", f"{NAME} A 10.0.0.1", "api.github.com A 10.0.0.2")
    async with running(loser) as server:
        await edit(server, winner, loser)
        assert (await walk(server, NAME), await walk(server, "api.github.com")) == (
            STUB,
            "SERVFAIL",
        )
        await edit(server, loser)
        assert await walk(server, "api.github.com") == "10.0.0.2"


@pytest.mark.parametrize("early", ["a", "bc", "cd"])
@pytest.mark.replay("either")
async def test_a_namespace_has_its_own_limit_whatever_the_order(running, monkeypatch, early):
    monkeypatch.setattr(limits, "MAX_BYTES", 2500)
    monkeypatch.setattr(limits, "MAX_BLOCK_BYTES", 2500)
    own = {name: dns_record(f"shop/{name}", f"{name}.test A 10.0.0.1") for name in "abcd"}
    other = dns_record("other/z", "z.test A 10.0.0.2")
    async with running(*(own[name] for name in early)) as server:
        await edit(server, *own.values(), other)
        found = [await walk(server, f"{name}.test") for name in own]
        assert found == ["10.0.0.1"] * 2 + ["SERVFAIL"] * 2
        assert await walk(server, "z.test", OTHER) == "10.0.0.2"
        assert await walk(server, NAME) == PAY
        # There is no room even for this one's names, so all that would leave is stopped.
        await edit(server, *own.values(), other, dns_record("shop/e", MOCK))
        assert (await walk(server, NAME), await walk(server, NAME, OTHER)) == ("SERVFAIL", PAY)
        await edit(server, own["d"])
        assert (await walk(server, "d.test"), await walk(server, NAME)) == ("10.0.0.1", PAY)
