"""An outage, a failover and a delay of a StatefulSet's peer, by the name that programs write."""

import json
import os
import shutil
import subprocess
from pathlib import Path

CLIENTS = Path(__file__).with_name("clients")
MUSL_LOOKUP = Path(__file__).parents[1] / "node/lab/musl-lookup.c"
MANIFESTS = """
apiVersion: v1
kind: Service
metadata: {name: zk}
spec: {clusterIP: None, selector: {app: zk}, ports: [{name: peer, port: 2888}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zk}
spec:
  serviceName: zk
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: zk}}
  template:
    metadata: {labels: {app: zk}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: c, image: "busybox:lab", command: [sleep, "7200"]}]
"""
DELAY = 1


def build_clients(folder):
    env = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    go = ["go", "build", "-o", folder / "go-lookup", CLIENTS / "lookup.go"]
    subprocess.run(go, check=True, env=env)
    subprocess.run(["musl-gcc", "-static", "-o", folder / "musl-lookup", MUSL_LOOKUP], check=True)
    shutil.copy(CLIENTS / "peers.py", folder)


def drill(corepy, look_up):
    """`corepy` gives a command's JSON, and `look_up` what clients/peers.py prints for a name."""

    def address(name):
        [found] = {word for word, _ in json.loads(look_up(name)).values()}
        return found

    first, second = address("zk-0.zk"), address("zk-1.zk")
    assert len({first, second, "error:"}) == 3
    assert corepy("report", "--fail-on=outside,failed")["gate"]["passed"]

    corepy("fault", "zk-0.zk", "--rcode", "SERVFAIL")
    assert (address("zk-0.zk"), address("zk-1.zk")) == ("error:", second)
    corepy("reset")

    corepy("override", "zk-0.zk CNAME zk-1.zk")
    assert address("zk-0.zk") == second
    corepy("reset")

    corepy("fault", "zk-0.zk", "--delay", f"{DELAY}s")
    for found, seconds in json.loads(look_up("zk-0.zk")).values():
        assert (found, seconds >= DELAY) == (first, True)
    lookups = corepy("queries", "--lookups", "--name", "zk-0.zk")[-3:]
    assert [(x["name"], x["faulted"]) for x in lookups] == [("zk-0.zk", True)] * 3
    # Each look-up waits once: for its A and AAAA together.
    delayed = [x for x in corepy("queries", "--name", "zk-0.zk") if x["duration"] >= DELAY * 0.99]
    assert sorted(query["type"] for query in delayed) == ["A"] * 3 + ["AAAA"] * 3

    report = corepy("report", "--fail-on=outside")
    [[outage]] = (workload["failed"] for workload in report["workloads"])
    assert (outage["name"], outage["result"]) == ("zk-0.zk", "SERVFAIL")
    assert [cause["code"] for cause in outage["causes"]] == ["fault"]
