"""The checks of Kubernetes' test/e2e/network/dns.go, with exact values, over UDP and TCP."""

import json
import time

PORTS = [{"name": "http", "port": 80}]
SERVER_COREFILE = ". {\n\thosts {\n\t\t192.0.2.123 notexistname.resolv.conf.local\n\t}\n}"


def dig(question, want):
    return [(f"dig {how} +short +search {question}", want) for how in ("+notcp", "+tcp")]


def service(name, **spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


class Conformance:
    def __init__(self, node):
        self.node, self.namespace, self.passed = node, node.namespace(), 0
        self.zone = f"{self.namespace}.svc.cluster.local"

    def check(self, cases, pod="querier"):
        """CASES are (shell command, text that it must print). As upstream does, try for a while."""
        deadline, left = time.monotonic() + 90, cases
        while left:
            script = "".join(f"{command} 2>&1; echo @@;" for command, _ in left)
            outputs = self.node.exec(pod, self.namespace, "sh", "-c", script).split("@@")
            wrong = [
                (case, out) for case, out in zip(left, outputs, strict=False) if case[1] not in out
            ]
            assert not wrong or time.monotonic() < deadline, wrong
            left = [case for case, _ in wrong]
            time.sleep(bool(left))
        self.passed += len(cases)

    def get(self, *words):
        return self.node.get("-n", self.namespace, *words)

    def services_and_pods(self):
        labels, namespace, zone = {"dns-test": "true"}, self.namespace, self.zone
        self.node.apply(
            service("headless", clusterIP="None", selector=labels, ports=PORTS),
            service("regular", selector=labels, ports=PORTS),
            service("external", type="ExternalName", externalName="foo.example.com"),
            namespace=namespace,
        )
        self.node.pod("querier", namespace, labels=labels, hostname="q-1", subdomain="headless")
        ip = self.get("pod", "querier")["status"]["podIP"]
        vip = self.get("service", "regular")["spec"]["clusterIP"]
        me = f"q-1.headless.{zone}"
        answers = {
            "kubernetes.default.svc.cluster.local A": "10.96.0.1",
            "kubernetes.default A": "10.96.0.1",
            "kubernetes.default.svc A": "10.96.0.1",
            f"headless.{zone} A": ip,
            f"regular.{zone} A": vip,
            f"_http._tcp.headless.{zone} SRV": f"80 {me}.",
            f"_http._tcp.regular.{zone} SRV": f"80 regular.{zone}.",
            f"-x {vip}": f"regular.{zone}.",
            f"-x {ip}": f"{me}.",
            "headless A": ip,
            f"headless.{namespace} A": ip,
            f"headless.{namespace}.svc A": ip,
            f"_http._tcp.headless.{namespace}.svc SRV": me,
            f"_http._tcp.regular.{namespace}.svc SRV": f"regular.{zone}.",
            f"{me} A": ip,
            f"{ip.replace('.', '-')}.{namespace}.pod.cluster.local A": ip,
            "example.com A": "192.0.2.1",
        }
        self.check([case for pair in answers.items() for case in dig(*pair)])
        self.check([(f"getent hosts {name}", ip) for name in (me, "q-1")])
        self.check([("musl-lookup regular", vip), ("musl-lookup example.com", "192.0.2.1")])

    def external_names(self):
        name = f"external.{self.zone}"

        def change(**spec):
            patch = json.dumps({"spec": spec})
            self.node.kubectl("patch", "-n", self.namespace, "service", "external", "-p", patch)

        self.check(dig(f"{name} CNAME", "foo.example.com.") + dig(f"{name} A", "192.0.2.2"))
        change(externalName="bar.example.com")
        self.check(dig(f"{name} CNAME", "bar.example.com.") + dig(f"{name} A", "192.0.2.3"))
        change(type="ClusterIP", ports=PORTS)
        self.check(dig(f"{name} A", self.get("service", "external")["spec"]["clusterIP"]))

    def resolver_settings(self):
        """A pod whose name server is a second corepy, and one with a long search list."""
        node, namespace, system = self.node, self.namespace, ("-n", "kube-system")
        corefile = f"--from-literal=Corefile={SERVER_COREFILE}"
        node.kubectl("create", *system, "configmap", namespace, corefile)
        spec = node.get(*system, "deployment", "corepy")["spec"]["template"]["spec"]
        spec["volumes"].append({"name": "own", "configMap": {"name": namespace}})
        [box] = spec["containers"]
        box["volumeMounts"].append({"name": "own", "mountPath": "/own"})
        box.update(args=["-conf", "/own/Corefile"], livenessProbe=None, readinessProbe=None)
        node.pod(namespace, "kube-system", **spec)
        server = node.get(*system, "pod", namespace)["status"]["podIP"]
        own = {"nameservers": [server], "searches": ["resolv.conf.local"]}
        own["options"] = [{"name": "ndots", "value": "2"}]
        node.pod("custom", namespace, dnsPolicy="None", dnsConfig=own)
        settings = [("cat /etc/resolv.conf", w) for w in (server, "resolv.conf.local", "ndots:2")]
        self.check(settings + dig("notexistname A", "192.0.2.123"), "custom")
        node.kubectl("delete", *system, "pod,configmap", namespace, "--wait=false")
        long = [f"{letter * 60}.{letter * 60}.test" for letter in "abcdefg"]
        searches = ["_sip._tcp.abc_d.example.com", *long, "example.com"]
        node.pod("long", namespace, dnsConfig={"searches": searches})
        foo = ("getent hosts foo", "192.0.2.2")
        self.check([*dig("kubernetes.default A", "10.96.0.1"), foo], "long")
