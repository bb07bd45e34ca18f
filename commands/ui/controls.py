"""What the page can do, and the command and the YAML that do the same."""

import json
import shlex
import subprocess
import sys
from collections.abc import Mapping

import yaml

from corepy import parse_address
from corepy.control import objects
from corepy.control.client import ControlClient
from corepy.control.fault import FIELDS, FaultSpec, read_fault
from corepy.control.fields import read_namespace

from ..cluster import API_VERSIONS, Ref
from ..cluster.control import Servers
from ..errors import CommandError
from ..report.causes import Inputs
from ..report.findings import Section
from ..steer import rules
from ..steer.fault import put_fault
from ..steer.objects import wait_until_gone
from ..steer.rules import Rule

_EXPLAIN_SECONDS = 120


class Controls:
    def __init__(self, servers: Servers, inputs: Inputs) -> None:
        self._servers, self._inputs = servers, inputs
        cluster, config = servers.cluster, servers.source.kubeconfig
        self._flags = [f"--address={address}" for address in servers.addresses]
        """Those that name the same servers to another command."""
        self.source = ", ".join(servers.addresses)
        if cluster:
            self._flags += [f"--kubeconfig={config}"] if config else []
            self._flags += [f"--context={cluster.api.context}"] if cluster.api.context else []
            self.source = cluster.api.context or cluster.api.server
        self.source += f", namespace {servers.namespace}" if servers.namespace else ""

    def preview(self, given: Mapping[str, str]) -> Section:
        return self._fault_recipe(*self._read_fault(given))

    def add_fault(self, given: Mapping[str, str]) -> Rule:
        return put_fault(self._servers, *self._read_fault(given))

    def _read_fault(self, given: Mapping[str, str]) -> tuple[FaultSpec, str | None]:
        spec = read_fault({word: x for word, x in given.items() if word != "namespace"})
        if not spec.duration:
            raise ValueError("the time is missing; write one such as 2m")
        namespace = self._servers.namespace or given.get("namespace")
        return spec, read_namespace(namespace) if namespace else None

    def end(self, given: Mapping[str, str]) -> None:
        """One that has just run out is no error."""
        client, cluster = self._servers.client, self._servers.cluster
        for rule in self._merged([*client.faults(), *client.records()]):
            if _key(rule) != given.get("key"):
                continue
            if cluster and (ref := _object(rule)):
                objects.delete(cluster, ref)
                wait_until_gone(client, [ref])
            else:
                copies = [{"server": server, "id": id} for server, id in rule["ids"].items()]
                (client.remove_records if "record" in rule else client.remove_faults)(copies)

    def describe(self, listed: list[Rule]) -> list[Section]:
        """From the faults and the records of all servers."""
        return [self._describe(rule) for rule in self._merged(listed)]

    def _merged(self, listed: list[Rule]) -> list[Rule]:
        return rules.merged(listed, self._servers.namespace, with_ids=True)

    def _describe(self, rule: Rule) -> Section:
        namespace = rule.get("namespace")
        words = {word: x for word, x in rule.items() if word in (*FIELDS, "record")}
        if line := rule.get("record"):
            recipe = self._recipe("override", [line], "DNSRecord", {"records": [line]}, namespace)
        else:
            spec = read_fault({word: x for word, x in words.items() if word != "namespace"})
            recipe = self._fault_recipe(spec, namespace)
        return recipe | {
            "key": _key(rule),
            "text": rules.describe(words).removeprefix("name "),
            "hits": rule.get("hits"),
            "seconds_left": rule.get("seconds_left"),
            "undo": self._undo(rule),
        }

    def _undo(self, rule: Rule) -> str | None:
        """None for a rule that comes from a file."""
        if self._servers.cluster and (ref := _object(rule)):
            words = [ref.kind.lower(), ref.name, "-n", ref.namespace or "", *self._flags]
            return shlex.join(["kubectl", "delete", *words])
        if all(rule["ids"].values()):
            words = ["corepy", "reset", *_scope(rule.get("namespace")), *self._flags]
            return f"{shlex.join(words)}  # This ends the other rules there too."
        return None

    def _fault_recipe(self, spec: FaultSpec, namespace: str | None) -> Section:
        fields, words = spec.object_spec(), [spec.name]
        for word, value in fields.items():
            for each in value if isinstance(value, list) else [value] * (word != "name"):
                words += [f"--{word}"] if each is True else [f"--{word}", str(each)]
        return self._recipe("fault", words, "DNSFault", fields, namespace)

    def _recipe(
        self, command: str, words: list[str], kind: str, spec: Section, namespace: str | None
    ) -> Section:
        ref, spec = objects.make(kind, f"my-{command}", namespace, spec)
        item: Section = {"apiVersion": API_VERSIONS[kind], "kind": kind}
        item |= {"metadata": {"name": ref.name, "namespace": ref.namespace}, "spec": spec}
        flags = [*words[1:], *_scope(namespace), *self._flags]
        words = [*flags, "--", words[0]] if words[0].startswith("-") else [words[0], *flags]
        return {
            "command": shlex.join(["corepy", command, *words]),
            "yaml": yaml.safe_dump(item, sort_keys=False),
        }

    def explain(self, given: Mapping[str, str]) -> Section:
        """It runs the command that it shows, so the two cannot differ."""
        inputs, flags = self._inputs, self._flags
        if not self._servers.cluster:
            flags = flags[:1]
        elif inputs.files:
            flags = []  # Manifests take the cluster's place.
        flags = [*flags, *(f"--filename={name}" for name in inputs.files)]
        flags += [f"--conf={inputs.conf}"] if inputs.conf else []
        if namespace := given.get("namespace") or inputs.namespace:
            flags += ["-n", read_namespace(namespace)]
        words = [*flags, "--", given.get("question", "")]
        command = [sys.executable, "-P", "-m", "corepy", "explain", "--output=json", *words]
        try:
            ran = subprocess.run(
                command, input="", capture_output=True, text=True, timeout=_EXPLAIN_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise CommandError(f"corepy explain took over {_EXPLAIN_SECONDS} s") from None
        if not ran.stdout:
            cause = ran.stderr.partition("\nSee corepy explain --help")[0]
            raise CommandError(cause.strip().removeprefix("error: "))
        return {**json.loads(ran.stdout), "command": shlex.join(["corepy", "explain", *words])}

    def example(self, client: ControlClient) -> str:
        """A command that makes a look-up."""
        if self._servers.cluster:
            words = ["kubectl", *self._flags, "run", "-n", self._servers.namespace or "default"]
            words += ["lookup", "--rm", "-i", "--restart=Never", "--image=busybox", "--"]
            return shlex.join([*words, "nslookup", "example.com"])
        addresses = client.get("/server")[0]["dns"] or ["127.0.0.1:53"]
        host, port = parse_address(addresses[0])
        host = "127.0.0.1" if host in (None, "", "::", "0.0.0.0") else host
        return shlex.join(["dig", f"@{host}", "-p", str(port), "example.com"])


def _scope(namespace: str | None) -> list[str]:
    return ["-n", namespace] if namespace else ["-A"]


def _key(rule: Rule) -> str:
    """The same for as long as the rule lasts."""
    if ref := _object(rule):
        return f"{ref} {rule.get('record', '')}"
    return json.dumps([rule.get("record"), rule.get("name"), rule["ids"]])


def _object(rule: Rule) -> Ref | None:
    namespace, _, name = rule.get("object", "").partition("/")
    return Ref("DNSRecord" if "record" in rule else "DNSFault", namespace, name) if name else None
