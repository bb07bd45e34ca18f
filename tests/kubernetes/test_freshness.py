"""An answer may be kept exactly as long as the versions that it read stay the same."""

import collections
import itertools
import random

import pytest

from corepy import Version, unchanged
from corepy_plugins.kubernetes import addresses
from corepy_plugins.kubernetes.external import ExternalRecords
from corepy_plugins.kubernetes.options import Options
from corepy_plugins.kubernetes.records import Records
from tests.lab.objects import endpoint, endpoint_slice, namespace, pod, service
from tests.support.store import alias, delete, put, store_of

KEYS = ["x/a", "x/b", "y/a"]
IPS = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
SERVICES = [".".join(reversed(key.split("/"))) for key in KEYS]
FRONTS = ["", "h.", "p.", "10-0-0-1.", "_http._tcp.", "z.pin._zone."]
NAMES = [
    *("k.", "ns.dns.k.", "x.svc.k.", "10-0-0-1.x.pod.k.", "e.", "ns1.dns.e.", "x.e."),
    *(f"{front}{key}.{zone}" for front in FRONTS for key in SERVICES for zone in ("svc.k.", "e.")),
    *map(addresses.reverse_name, IPS),
]


class ExactVersions(collections.defaultdict):
    def __init__(self):
        super().__init__(Version)

    def bump(self, key):
        self[key].bump()

    def bump_all(self):
        for version in self.values():
            version.bump()


def random_object(chance):
    key, ip, pick = chance.choice(KEYS), chance.choice(IPS), chance.choice
    ports = pick(["http:80", "http:81", "other:80", ""])
    endpoints = [
        endpoint(x, pick(["", "p"]), pick([True, False]), hostname=pick(["", "h"]), zone=pick("zw"))
        for x in chance.sample(IPS, chance.randrange(3))
    ]
    part = endpoint_slice(key, ports, endpoints)
    part["metadata"]["name"] = pick("mn")  # so a slice can move to another Service
    return pick(
        [
            namespace(pick("xy")),
            service(key, pick([ip, "None"]), ports, externalIPs=chance.sample(IPS, pick([0, 1]))),
            alias(key, pick([*(f"{name}.svc.k" for name in SERVICES), "example.com"])),
            pod(key, ip),
            part,
            part,
        ]
    )


def answer_and_reads(publisher, name, type):
    versions = []
    answer = publisher.resolve(publisher.zones.match(name), name, type, versions.append)
    shown = answer.rcode, set(answer.records), set(answer.additional), answer.follow
    return shown, [(version, version.number) for version in versions]


@pytest.mark.parametrize("seed", range(4))
def test_no_change_goes_unnoticed(seed):
    chance, store = random.Random(seed), store_of(namespace("x"), namespace("y"))
    options = Options(
        zones=("k.", "in-addr.arpa."),
        pods="verified",
        zonal=True,
        endpoint_pod_names=seed % 2 == 0,
        ignore_empty_service=seed > 1,
    )
    records = Records(store, options, [IPS[0]])
    external = ExternalRecords(records.catalog, ["e.", "in-addr.arpa."], 5, "dns", headless=True)
    everything = itertools.product([records, external], NAMES, ["A", "SRV", "PTR", "NS", "SOA"])
    questions = [question for question in everything if question[0].zones.covers(question[1])]
    before = {question: answer_and_reads(*question) for question in questions}
    changes = 0
    for _ in range(120):
        (delete if chance.random() < 0.2 else put)(store, item := random_object(chance))
        for question in questions:
            (old, reads), before[question] = before[question], answer_and_reads(*question)
            if old != before[question][0]:
                changes += 1
                assert not unchanged(reads), (question[1:], item)
    assert changes > 200


def test_a_change_leaves_the_answers_about_other_services_alone(monkeypatch):
    # With a version for each key, no two keys share one by chance.
    monkeypatch.setattr("corepy_plugins.kubernetes.store.Versions", ExactVersions)
    store = store_of(namespace("x"), *(service(f"x/s{n}", f"10.0.1.{n}", ":80") for n in range(50)))
    records = Records(store, Options(zones=("k.",)))
    kept = [answer_and_reads(records, f"s{n}.x.svc.k.", "A")[1] for n in range(100)]
    put(store, service("x/new", "None", ":80"), endpoint_slice("x/s1", ":80", [endpoint(IPS[0])]))
    assert all(map(unchanged, kept))


def test_nothing_is_left_of_deleted_objects():
    chance, store = random.Random(0), store_of()
    items = [random_object(chance) for _ in range(300)]
    put(store, *items)
    for item in items:
        delete(store, item)
    indexes = store.services_at, store.external_at, store.endpoints_at, store.pods_at
    assert not any([*indexes, store.backends])
