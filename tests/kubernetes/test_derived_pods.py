"""Which pods the workloads in manifests get."""

import pytest

from tests.support.diagnosis import (
    deployment,
    headless,
    item,
    pod,
    pod_spec,
    records,
    save,
    stateful_set,
    values,
    workload,
)


def bare(name, app, **metadata):
    found = item("Pod", name, labels={"app": app}, spec=pod_spec())
    found["metadata"] |= metadata
    return found


def job(**spec):
    return workload("Job", "a", pod_spec(subdomain="a"), "batch/v1", selector={}, **spec)


def cron_job(**spec):
    template = {"spec": job(parallelism=2)["spec"]}
    return item("CronJob", "a", "batch/v1", spec={"jobTemplate": template, **spec})


def owned_by(kind, name):
    return bare("a-x", "a", ownerReferences=[{"kind": kind, "name": name}])


CASES = {
    "stray beside a StatefulSet": (3, stateful_set("a", replicas=2), bare("debug", "a")),
    "stray beside a Deployment": (3, deployment("a", replicas=2), bare("a-debug-shell", "a")),
    "one ordinal written": (2, stateful_set("a", replicas=2), bare("a-0", "a")),
    "dumped ordinal": (1, stateful_set("a", replicas=2), pod("a-0", "a", "10.1.0.1")),
    "dumped by name": (1, deployment("a", replicas=2), bare("a-7d4b9c6f5-x2k8p", "a")),
    "dumped by owner": (1, deployment("a", replicas=2), owned_by("ReplicaSet", "a-7d4b9c6f5")),
    "another's pod": (3, deployment("a", replicas=2), owned_by("ReplicaSet", "a-b-7d4b9c6f5")),
    "daemon set": (1, workload("DaemonSet", "a")),
    "job": (3, job(parallelism=3)),
    "few completions": (2, job(parallelism=3, completions=2)),
    "suspended": (0, job(suspend=True)),
    "unreadable job": (0, job(parallelism="$WORKERS")),
    "cron job": (2, cron_job()),
    "suspended cron job": (0, cron_job(suspend=True)),
    "dumped cron job": (1, cron_job(), owned_by("Job", "a-29123456")),
}


@pytest.mark.parametrize("case", CASES)
def test_how_many_pods_a_service_publishes(tmp_path, case):
    count, *items = CASES[case]
    assert len(values(records("-f", save(tmp_path, headless("a"), *items)), "a.default")) == count


def test_a_stray_pod_leaves_the_ordinals_their_names(tmp_path):
    path = save(tmp_path, headless("db"), stateful_set("db"), bare("debug", "db"))
    assert values(records("-f", path), "db-0.db.default")


def test_an_indexed_job_names_its_pods(tmp_path):
    indexed = job(completionMode="Indexed", parallelism=2, completions=2)
    found = records("-f", save(tmp_path, headless("a", selector={"job-name": "a"}), indexed))
    assert [len(values(found, f"a-{index}.a.default")) for index in range(3)] == [1, 1, 0]
