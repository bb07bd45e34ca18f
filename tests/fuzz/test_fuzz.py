"""Each harness still runs, and what the fuzzer found stays fixed."""

import importlib
import random

import pytest

from tests.fuzz import HARNESSES

FINDINGS = [
    # A path that is too long to ask the system about.
    ("corefile", b". {\nkubernetes {\nmanifests " + b"x" * 300 + b"\n}\n}"),
    # A pointer into the question's type.
    (
        "reply",
        bytes.fromhex(
            "0001810000010001000000010161076578616d706c650000ff0001c01ac00c0000000047000000010000"
            "00000005000100ee000034000400010c00b44545c801000100"
        ),
    ),
    # A pointer into a record's fixed fields.
    (
        "reply",
        bytes.fromhex(
            "0001810000010001000100010161076578616d706c650000ff0001c00c000500010000003c00040162c0"
            "0ec01c00000000000000000000000001c00c000100010000003c0004c0000201"
        ),
    ),
    # A pointer to labels that run past the last record.
    (
        "reply",
        bytes.fromhex(
            "0001810000010001000100010161076578616d706c650000ff0001c00c00050001fd00003c00040162c0"
            "0ec00c241c2a00000100000000010800000501000200003c00040162c02f00c00c00000001c00c0201c0"
            "0c001d7a010000003c0010001216138b3cf0186578000181"
        ),
    ),
    # A pointer into a TTL.
    (
        "reply",
        bytes.fromhex(
            "0001810000010001000100020161076578616d706c650000ff0001c00c002100010000003c0011400000"
            "05005001610765696c6178706500c00c000f00010000003c0004000ac024000000000000000000000000"
            "000000000000000000000000000000000000200000000000000000000000000000000000000000000000"
            "0000000000000000000000007d706c650000000904d000000000000000"
        ),
    ),
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def harness(name):
    return importlib.import_module(f"tests.fuzz.{name}")


def mutate(seeds, chance):
    """A seed with one stretch replaced by random bytes or by a stretch of another."""
    seed, other = chance.choice(seeds), chance.choice(seeds)
    start, origin = chance.randrange(len(seed)), chance.randrange(len(other))
    size = chance.choice([0, 1, 1, 2, 8])
    patch = other[origin : origin + size] if chance.random() < 0.7 else chance.randbytes(size)
    return seed[:start] + patch + seed[start + chance.choice([size, size, 0, 1]) :]


@pytest.mark.parametrize("name", HARNESSES)
def test_seeds_and_their_mutations_pass(name):
    module, chance = harness(name), random.Random(1)
    assert len(module.SEEDS) >= 5
    for data in [*module.SEEDS, *(mutate(module.SEEDS, chance) for _ in range(300))]:
        module.check(data)


@pytest.mark.parametrize(("name", "data"), FINDINGS, ids=range(len(FINDINGS)))
def test_finding_stays_fixed(name, data):
    harness(name).check(data)
