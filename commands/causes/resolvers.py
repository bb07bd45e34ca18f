"""Where resolvers differ: musl, programs with their own, and the node's."""

import re
from collections.abc import Iterator
from typing import Any

from corepy.kube.model import FieldPath, Object

from ..sources.facts import Facts
from .cause import Cause, blame
from .clients import DnsClient
from .corefile import place_of
from .server import Server, Step

SOME_CLIENTS = ("aaaa-fails", "ndots-skips-search")
"""With these causes glibc resolves the name, and musl does not."""
_OF_NODE = {
    "image": re.compile(r"([a-z0-9.-]+)(?::\d+)?/.*"),
    "server": re.compile(r"(.*)"),
    "targetPortal": re.compile(r"([^:]*).*"),
    "host": re.compile(r"(.*)"),
}
"""Fields with a name that the kubelet or the container runtime looks up."""
_HOLDERS = {"nfs", "iscsi", "httpGet", "tcpSocket", "containers", "initContainers"}
_KNOWN_TO_NODES = ("image-registry.openshift-image-registry.svc", "docker-registry.default.svc")
"""OpenShift sets its nodes up to resolve the name of its registry: in version 4, and in 3."""


async def aaaa_fault(server: Server, step: Step, client: DnsClient) -> Cause | None:
    """For a step with an A record. musl asks for both types, and fails if either gets an error."""
    other = await server.ask(step.name, "AAAA", client)
    if other.result not in ("NXDOMAIN", "REFUSED", "SERVFAIL") or other.not_run or other.answers:
        return None
    who = other.upstream or f"the {other.plugin or 'last'} plugin"
    said = f" ({other.notes[other.plugin]})" if other.plugin in other.notes else ""
    message = f"{step.name} has an A record, but {who} answers its AAAA query with {other.result}"
    message += f"{said}, so musl (as in Alpine) does not resolve it at all"
    fix = "answer AAAA with NOERROR and no record"
    fix = "write rcode NOERROR in the template" if other.plugin == "template" else fix
    return Cause("aaaa-fails", message, fix, "Corefile", other.plugin, place_of(server, other))


def ndots_fault(name: str, step: Step, client: DnsClient) -> Cause | None:
    """For the step that answered. With `ndots` dots or more, musl tries a name only as it is."""
    if step.name == name.removesuffix(".") + "." or name.count(".") < client.ndots:
        return None
    message = f"{name} has enough dots for ndots:{client.ndots}, so musl (as in Alpine) tries it "
    message += "only as written; glibc goes on to the search path"
    fix = f"write {step.name[:-1]}, or raise ndots to {name.count('.') + 1}"
    if client.item is None:
        return Cause("ndots-skips-search", message, fix, f"Name {name}", mild=True)
    path = (*client.spec_path, "dnsConfig", "options")
    return blame("ndots-skips-search", client.item, path, message, fix, mild=True)


def search_skipped(name: str, whole: str) -> Cause:
    """For a name that was asked as it is, and that the search path would complete to `whole`."""
    message = f"{name} was asked without the search path, as after a final dot, and as by nginx's "
    message += "resolver and Node's dns.resolve; it is complete only with the search path"
    return Cause("search-path-skipped", message, f"write {whole[:-1]}", f"Name {name}")


def asked_by_node(facts: Facts, item: Object, path: FieldPath, domain: str) -> Iterator[Cause]:
    """Cluster names in a pod's or a volume's spec that the node looks up, and not the pod."""
    for where, holder, text in _texts(facts.read(item, path, dict[str, Any]), path, ""):
        form = _OF_NODE.get(str(where[-1])) if holder in _HOLDERS else None
        if not (form and (found := form.fullmatch(text))):
            continue
        host = found[1].removesuffix(".")
        if host.removesuffix(f".{domain[:-1]}") in _KNOWN_TO_NODES:
            continue
        # An image's first word is a user's name, unless it has a dot or a port.
        is_host = where[-1] != "image" or "." in host or text.startswith(f"{host}:")
        known = {host, f"{host}.{item.namespace}"} & facts.inventory.services.keys()
        if host.endswith((".svc", f".svc.{domain[:-1]}")) or (is_host and known):
            message = (
                f"{host} is looked up by the node, which does not usually ask the cluster's DNS"
            )
            fix = "write an address, or a name that the node's resolver knows"
            fix = "leave out host, which then is the pod itself" if where[-1] == "host" else fix
            cause = blame("resolved-by-node", item, where, message, fix, mild=True)
            yield cause.about(host)


def _texts(node: object, path: FieldPath, holder: str) -> Iterator[tuple[FieldPath, str, str]]:
    """Each text, with its path and the key of the mapping that holds it."""
    if isinstance(node, list):
        for index, child in enumerate(node):
            yield from _texts(child, (*path, index), holder)
    elif isinstance(node, dict):
        for key, child in node.items():
            if isinstance(child, str):
                yield (*path, key), holder, child
            elif key != "env":
                yield from _texts(child, (*path, key), key)
