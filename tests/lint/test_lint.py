"""`corepy lint`: each finding, and silence on what is correct."""

import json

import pytest

from tests.support.diagnosis import (
    CASES,
    ROOT,
    alias,
    client,
    config_map,
    corefile,
    corepy,
    deployment,
    headless,
    item,
    network_policy,
    pod,
    pod_spec,
    save,
    service,
    stateful_set,
    workload,
)

NAMED_PORT = [{"name": "http", "port": 80, "targetPort": "http"}]
HTTP = [{"name": "http", "containerPort": 8080}]
POD_NAME = "statefulset.kubernetes.io/pod-name"


def starting_with(**container):
    return stateful_set("db", pod_spec(initContainers=[{"name": "wait", **container}]))


def waiting(script, **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return starting_with(command=["sh", "-c", script], env=env)


def helm_test(app):
    test = item("Pod", "test-connection", labels={"app": app}, spec=pod_spec())
    test["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    return test


def labelling_role():
    rules = [{"resources": ["pods"], "verbs": ["get", "patch"]}]
    return item("Role", "elect", "rbac.authorization.k8s.io/v1", rules=rules)


def cron_job(app):
    job = {"spec": workload("Job", app)["spec"]}
    return item("CronJob", app, "batch/v1", spec={"jobTemplate": job})


def relabelled(each, labels, image="app"):
    each["spec"]["template"]["metadata"]["labels"] = labels
    each["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return each


def with_a_second(kind="Deployment", image="worker", port=8080):
    """Both workloads have the labels that the Service selects."""
    second = workload(kind, "worker", version="batch/v1" if kind == "Job" else "apps/v1")
    second["spec"]["selector"] = {}
    ports = [{"port": 80, "targetPort": port}]
    first = service("web", ports=ports), deployment("web", pod_spec(HTTP))
    return [*first, relabelled(second, {"app": "web"}, image)]


def monitored(*names):
    spec = {"selector": {"matchLabels": {"a": "b"}}, "endpoints": [{"port": x} for x in names]}
    monitor = item("ServiceMonitor", "web", "monitoring.coreos.com/v1", spec=spec)
    return [service("web", labels={"a": "b"}), deployment("web"), monitor]


def called_by(kind, name, **to):
    to = {"name": name, "namespace": "default", **to}
    fields = {"webhooks": [{"clientConfig": {"service": to}}]}
    version = "admissionregistration.k8s.io/v1"
    if kind == "GRPCRoute":
        version, fields = (
            "gateway.networking.k8s.io/v1",
            {"spec": {"rules": [{"backendRefs": [to]}]}},
        )
    elif kind == "Ingress":
        backend = {"serviceName": name, "servicePort": to["port"]}
        version, fields = "extensions/v1beta1", {"spec": {"backend": backend}}
    return [service("web"), deployment("web"), item(kind, "caller", version, **fields)]


def running_script(script):
    app = client(env={"HOST": "web"}, container={"command": ["sh", "-c", script]})
    return [service("web"), deployment("web"), app]


def leading_to(*ports, **container):
    spec = pod_spec(HTTP)
    spec["containers"][0] |= container
    return [service("web", ports=[*ports]), deployment("web", spec)]


def pulling(image):
    return [client(container={"image": image})]


def reaching_only(rule, **env):
    return [client(env=env), network_policy(egress=[rule])]


def without_a_service(kind, version, labels):
    """It declares the port 8775."""
    return relabelled(workload(kind, "meta", pod_spec([{"containerPort": 8775}]), version), labels)


OF_DB = {"matchLabels": {"app": "db"}}
TO_API = {"ports": [{"port": 443}, {"port": 6443}]}
CORRECT = {
    "a label that asks for DNS": [
        relabelled(client(), {"app": "app", "networking.gardener.cloud/to-dns": "allowed"}),
        network_policy(),
    ],
    "a database that is shut in on purpose": [deployment("db"), network_policy(podSelector=OF_DB)],
    "the cluster's DNS, beside a cache of it": [
        service("kube-system/cache-upstream", selector={"k8s-app": "kube-dns"}),
        deployment("kube-system/cache"),
    ],
    "a leader that is yet to be elected": [
        service("leader", selector={"app": "db", "role": "leader"}),
        relabelled(deployment("db"), {"app": "db", "role": "candidate"}),
        labelling_role(),
    ],
    "a backend that an operator makes": [
        service("store-public", "store"),
        deployment("store"),
        called_by("Ingress", "store", port=80)[-1],
        item("Store", "store", "example.com/v1"),
    ],
    "a target port to fill in": leading_to({"port": 80, "targetPort": "$PORT"}),
    "a Service with its own pods, whose port a twin declares": [
        service("dev", ports=[{"port": 7001}]),
        deployment("dev", pod_spec(HTTP)),
        deployment("prod", pod_spec([{"containerPort": 7001}])),
    ],
    "a controller reaches the API server by its address": reaching_only(TO_API),
    "the same, by the server's pods": reaching_only(
        {"to": [{"podSelector": {"matchLabels": {"component": "kube-apiserver"}}}]}
    ),
    **{
        f"a domain to fill in: {rest}": [
            service("web"),
            client(env={"URL": f"https://web{rest}/a"}),
        ]
        for rest in (".<cluster domain>", ".[domain]", "-<id>.example.com", ".#DOMAIN#")
    },
    "an absent Service with a name like one in use": [
        *(service("shop-tgi"), deployment("shop-tgi")),
        client(env={"A_URL": "http://shop-tgi", "B_URL": "http://shop-tei"}),
    ],
    "an absent Service with one port of another": [
        service("login", ports=[{"name": "a", "port": 8080}, {"name": "b", "port": 9000}]),
        deployment("login"),
        client(env={"S3_HOST": "http://minio:9000"}),
    ],
    "a port that the program may open by default": leading_to({"port": 80}),
    "more ports than the pods declare": leading_to(
        {"name": "a", "port": 80, "targetPort": 81}, {"name": "b", "port": 90, "targetPort": 91}
    ),
    "OpenShift's registry": pulling("image-registry.openshift-image-registry.svc:5000/a/b"),
    "that of OpenShift 3": pulling("docker-registry.default.svc.cluster.local:5000/a/b"),
    "a single pod without a Service of its own": [service("db-svc", "db"), stateful_set("db")],
    "a URL for TLS beside the plain one": running_script(
        "init --url http://web:80/ \\\n --url-tls https://web:8443/"
    ),
    "a second workload of the same program": with_a_second(image="app"),
    "a second workload without the named port": with_a_second(port="http"),
    "a monitor with a port for an optional part": monitored("http", "sidecar"),
    "a webhook": called_by("ValidatingWebhookConfiguration", "web", port=80),
    "a patch": [service("web"), deployment("web"), relabelled(deployment("a"), {"b": "c"}, None)],
    "a script with the right port": running_script("nc -z $HOST 80"),
    "nginx adds the port later": [
        *(service("web", ports=[{"port": 81}]), deployment("web")),
        config_map("nginx", conf="set $to http://web;\nproxy_pass $to:81;"),
    ],
    "scaled to zero": [headless("db"), stateful_set("db", replicas=0)],
    "daemon set": [headless("agent"), workload("DaemonSet", "agent")],
    "job": [
        headless("mpi", selector={"job-name": "mpi"}),
        workload("Job", "mpi", None, "batch/v1"),
    ],
    "cron job": [service("report"), cron_job("report")],
    "rollout": [service("web"), workload("Rollout", "web", None, "argoproj.io/v1alpha1")],
    "operator": [service("pg"), item("Cluster", "pg", "postgresql.cnpg.io/v1")],
    "elected leader": [
        headless("db"),
        stateful_set("db"),
        service("primary", selector={"app": "db", "role": "primary"}),
        labelling_role(),
    ],
    "one pod": [headless("db"), stateful_set("db"), service("first", selector={POD_NAME: "db-0"})],
    "control plane": [headless("kube-system/etcd-metrics", selector={"component": "etcd"})],
    "no selector": [headless("outside", selector=None)],
    "no ports": [headless("db", ports=None), stateful_set("db")],
    "two headless": [headless("db"), headless("metrics", "db"), stateful_set("db")],
    "governed by a ClusterIP": [service("db"), stateful_set("db")],
    "no Service of its own": [stateful_set("db")],
    "another's headless Service": [service("all", "db"), stateful_set("db", serviceName="peers")],
    "an alias of what is installed apart": [alias("db", "pg.default.svc.cluster.local")],
    "a Service for an optional part": [
        service("web"),
        deployment("web"),
        service("metrics", selector={"app": "web", "part": "exporter"}),
    ],
    "a port that a setting names": [
        service("web", ports=[{"port": 80, "targetPort": 9000}]),
        client("web", {"LISTEN": ":9000"}, {"ports": HTTP}),
    ],
    "many ports": [
        service("web"),
        deployment("web", pod_spec([{"containerPort": 8000 + x} for x in range(4)])),
    ],
    "an operator's pods have the port": [
        service("web", ports=NAMED_PORT),
        deployment("web"),
        workload("Rollout", "web", pod_spec(HTTP), "argoproj.io/v1alpha1"),
    ],
    "no serviceName": [headless("db"), stateful_set("db", serviceName="")],
    "one hostname": [headless("a"), deployment("a", pod_spec(hostname="h", subdomain="a"))],
    "hostname alone": [headless("a"), deployment("a", pod_spec(hostname="h"), replicas=2)],
    "helm test": [
        service("web", ports=NAMED_PORT),
        deployment("web", pod_spec(HTTP)),
        helm_test("web"),
    ],
    "sidecar's port": [
        service("web", ports=NAMED_PORT),
        deployment("web", pod_spec(initContainers=[{"restartPolicy": "Always", "ports": HTTP}])),
    ],
    "dual stack": [headless("db", ipFamilyPolicy="RequireDualStack"), stateful_set("db")],
    "aliases": [
        alias("api", "kubernetes.default.svc.cluster.local"),
        alias("other", "db.another-chart.svc.cluster.local"),
        alias("outside", "example.com."),
    ],
    "waits, published": [
        headless("db", publishNotReadyAddresses=True),
        waiting("until nslookup db; do sleep 1; done"),
    ],
    "waits for the pod before": [headless("db"), waiting("until nslookup db-0.db; do :; done")],
    "waits for another": [headless("db"), waiting("until nslookup db.other; do ls /db; done")],
    "waits for what a variable names": [
        headless("db"),
        waiting("until nslookup $db; do sleep $PAUSE; done", db="store", PAUSE=1),
    ],
    "one pod is down": [headless("a"), pod("x", "a", "10.1.0.1"), pod("y", "a", "10.1.0.2", False)],
}
FAULTY = {
    "dns-egress-blocked": [
        reaching_only(TO_API, URL="https://api.example.com/"),
        reaching_only({"ports": [{"port": 443}]}),
        [deployment("db"), network_policy()],
        [client("db", {"BACKUP": "https://example.com/"}), network_policy(podSelector=OF_DB)],
        [
            relabelled(client(env={"URL": "http://db"}), {"app": "app", "allow-dns": "yes"}),
            network_policy(podSelector={"matchLabels": {"allow-dns": "yes"}}),
        ],
        reaching_only({"ports": [{"port": 6443}, {"port": 5432}]}),
    ],
    "selects-other-pods": [
        with_a_second(),
        with_a_second("Job", "app"),
        [service("a"), deployment("a"), service("b", "a"), deployment("b", pod_spec(HTTP))],
    ],
    "wrong-port": [
        called_by("MutatingWebhookConfiguration", "web"),
        running_script("until nc -z -w 2 $HOST 81; do sleep 1; done"),
        running_script("curl http://${HOST}:81/"),
        [
            service("web", ports=[{"port": 81}]),
            deployment("web"),
            client(env={"A": "http://web:/"}),
        ],
    ],
    "no-such-backend": [called_by(x, "wbe", port=80) for x in ("GRPCRoute", "Ingress")],
    "unknown-reference": [
        [headless("shop-db"), client("shop-db", {"PEER": "http://$(HOSTNAME).db:80"})],
        [service("web"), deployment("web"), config_map("a", xml="<url>http://wbe</url>")],
        [
            *(service("store", ports=[{"port": 9000}]), deployment("store")),
            client(env={"S3_HOST": "http://minio:9000"}),
        ],
    ],
    "selector-matches-nothing": [
        [relabelled(deployment("web"), {"app": "db"})],
        [service("web", "wbe"), deployment("web")],
        [service("web", selector={"app": "web", "tier": "front"}), deployment("web")],
        [service("shop/web"), deployment("data/web")],
        [
            *(service("api"), deployment("api")),
            service("metadata", "api-old", ports=[{"port": 8775}]),
            without_a_service("Deployment", "apps/v1", {"app": "meta"}),
        ],
        [
            service("meta", selector={"app": "meta", "part": "core"}),
            without_a_service(
                "DeploymentConfig", "apps.openshift.io/v1", {"app": "meta", "part": "a"}
            ),
            item("ImageStream", "base", "image.openshift.io/v1"),
        ],
        [
            service("web", "x"),
            deployment("web"),
            item("PodMonitor", "m", "monitoring.coreos.com/v1"),
        ],
        [service("web", "webb"), deployment("web"), item("Kafka", "k", "kafka.strimzi.io/v1")],
        [headless("db"), stateful_set("db"), service("fifth", selector={POD_NAME: "db-4"})],
    ],
    "subdomain-mismatch": [
        [headless("db"), stateful_set("db", serviceName="old", replicas=3)],
        [headless("a"), deployment("a", pod_spec(hostname="h", subdomain="b"))],
    ],
    "no-such-service": [[service("db-svc", "db"), stateful_set("db", replicas=3)]],
    "no-such-port": [[service("web", ports=NAMED_PORT), deployment("web")], monitored("www")],
    "no-ready-endpoints": [
        [headless("db"), waiting("until dig SRV _a._tcp.db.$NS; do :; done")],
        [headless("db"), waiting("until dig SRV ${PEERS}; do :; done", PEERS="db.default.svc")],
        [headless("db"), starting_with(image="peer-finder:0.2", args=["-service=db"])],
    ],
    "wrong-target-port": [
        leading_to({"port": 80, "targetPort": 8081}),
        leading_to({"port": 80}, args=["--listen=:8080"]),
    ],
    "wrong-address-family": [[service("a", ipFamilies=["IPv6"]), pod("x", "a", "10.1.0.1")]],
    "external-name-is-ip": [[alias("db", "192.0.2.1")]],
    "external-name-dangles": [
        [alias("db", "wbe.default.svc.cluster.local"), service("web")],
        [alias("db", "pg.data.svc")],
    ],
}


def codes(*flags):
    ran = corepy("lint", *flags, "--fail-on", "warning", "-o", "json")
    found = [finding["code"] for finding in json.loads(ran.out)["findings"]]
    assert ran.status == bool(found)
    return found


@pytest.mark.parametrize("case", CORRECT)
def test_silence_on_correct_manifests(tmp_path, case):
    ran = corepy("lint", "-f", save(tmp_path, *CORRECT[case]))
    assert (ran.status, ran.out) == (0, "")
    assert all(line.startswith("not checked: ") for line in ran.err.splitlines())


def test_a_port_that_the_service_lacks_in_a_script_that_has_no_other(tmp_path):
    script = "init \\\n --url-tls https://web:8443/"
    assert codes("-f", save(tmp_path, *running_script(script))) == ["wrong-port"]


def test_a_bare_guess_at_a_target_port_is_said_to_be_not_checked(tmp_path):
    ran = corepy("lint", "-f", save(tmp_path, *leading_to({"port": 80})))
    assert not ran.out and "its pods declare only 8080" in ran.err


@pytest.mark.parametrize(("url", "status"), [("https://web./a", 0), ("http://web.:80/", 1)])
def test_a_final_dot_without_a_port_may_be_what_is_left_of_a_domain(tmp_path, url, status):
    path = save(tmp_path, service("web"), deployment("web"), client(env={"URL": url}))
    ran = corepy("lint", "-f", path)
    assert ran.status == status and "unknown-reference" in ran.out


@pytest.mark.parametrize(
    ("names", "status"), [("ordars", 1), ("orders ordars", 0), ("orders odrers", 1)]
)
def test_another_letter_beside_the_right_name_may_be_another_service(tmp_path, names, status):
    app = client(env={f"URL_{x}": f"http://{x}" for x in names.split()})
    ran = corepy("lint", "-f", save(tmp_path, service("orders"), deployment("orders"), app))
    assert ran.status == status and "did you mean orders?" in ran.out


@pytest.mark.parametrize(("others", "status"), [([], 1), (["app"], 0)])
def test_a_host_network_pod_may_not_use_all_of_a_shared_file(tmp_path, others, status):
    volumes = [{"name": "c", "configMap": {"name": "conf"}}]
    items = [service("web"), deployment("web"), config_map("conf", ini="a = 1\nb = http://web/")]
    items += [client("agent", volumes=volumes, hostNetwork=True)]
    items += [client(x, volumes=volumes) for x in others]
    ran = corepy("lint", "-f", save(tmp_path, *items))
    assert ran.status == status and "host-network-dns-policy" in ran.out


def test_silence_on_the_examples():
    assert corepy("lint", "-f", ROOT / "examples")[:2] == (0, "")


@pytest.mark.parametrize(("code", "items"), [(x, y) for x, cases in FAULTY.items() for y in cases])
def test_each_fault_is_found_once(tmp_path, code, items):
    assert codes("-f", save(tmp_path, *items)) == [code]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("renamed-service", ["subdomain-mismatch"]),
        ("pod-name", []),
        ("shared-hostname", ["hostname-shadows-name"]),
        ("waiting-for-peers", ["no-ready-endpoints"]),
        ("no-ports", []),
        ("old-pod", ["hostname-missing"]),
    ],
)
def test_the_reported_cases(case, expected):
    assert codes("-f", CASES / f"{case}.yaml") == expected


def test_no_fix_selects_by_a_label_that_changes_with_each_upgrade(tmp_path):
    items = with_a_second()
    labels = {"helm.sh/chart": "web-1.0", "app": "web", "part": "front"}
    items[1]["spec"]["template"]["metadata"]["labels"] = labels
    assert "add part: front to the selector" in corepy("lint", "-f", save(tmp_path, *items)).out


def test_what_the_corefile_would_hide(tmp_path):
    path = save(tmp_path, service("web"), deployment("web"))
    assert codes("-f", path, *corefile(tmp_path, "namespaces shop")) == ["hidden-by-namespaces"]
    assert codes("-f", path, "-n", "shop", *corefile(tmp_path, "namespaces shop")) == []


def test_a_finding_starts_with_file_and_line():
    path = CASES / "renamed-service.yaml"
    assert corepy("lint", "-f", path).out.startswith(f"{path}:17: subdomain-mismatch: StatefulSet")


def test_a_bare_pod_that_is_named_as_a_host_needs_a_service(tmp_path):
    items = item("Pod", "registry", spec=pod_spec()), service("redis"), deployment("redis")
    path = save(tmp_path, *items, client(env={"URL": "http://registry:5000"}))
    assert "fix: add a Service registry that selects Pod" in corepy("lint", "-f", path).out


def test_a_file_may_list_a_service_under_each_namespace_that_it_could_have(tmp_path):
    def findings_with(*namespaces):
        names = "".join(f"- url: http://web.{x}.svc:80\n" for x in namespaces)
        items = (
            service("shop/web"),
            deployment("shop/web"),
            config_map("shop/a", yml=f"a:\n{names}"),
        )
        return codes("-f", save(tmp_path, *items))

    assert findings_with("other") == ["unknown-reference"]
    assert findings_with("other", "shop") == []
