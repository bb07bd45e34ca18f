"""Names outside the cluster's zone that it has a part in: dev names, and those of its nodes."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from corepy import Zones, parse_corefile
from corepy.kube import ApiError
from corepy_plugins.ingress import Ingress
from corepy_plugins.ingress.directory import Verdict
from corepy_plugins.ingress.documents import title
from corepy_plugins.ingress.kinds import KINDS

from ..sources.chain import Chain
from ..sources.corefile import Setup
from ..sources.facts import Facts
from .cause import Cause, listed
from .server import Server, Step

_WITH_INGRESS = ". {\n    ingress\n    kubernetes %s\n}\n"


async def unserved_claim(server: Server, step: Step) -> Cause | str | None:
    """For a query that never came to `ingress`: why not, if an object has its host.

    It is a mere note if the object would not get the name even so.
    """
    hops = step.trace.hops if step.trace else ()
    if "ingress" in (step.plugin, *step.notes, *(hop.plugin for hop in hops)):
        return None
    if step.type not in ("A", "AAAA") or server.cluster_of(step.name) or not server.knows_objects:
        return None
    if not (verdict := await _verdict(server, step.name)):
        return None
    if not verdict.targets:
        return str(verdict.refusals[0])
    block = step.block
    own = block.plugin("ingress") if block else None
    if step.rewritten_to:
        why, fix = f"the name is rewritten to {step.rewritten_to}", "remove or narrow that rule"
    elif own and own.zones and Zones(own.zones).covers(step.name):
        why, fix = f"{step.plugin} answers before ingress is asked", "remove or narrow that"
    elif own:
        why, fix = "the name is not in the zones of ingress", "add its domain to them"
    elif not any(other.plugin("ingress") for other in server.configuration.blocks):
        why = f"{server.setup.title} has no ingress directive"
        fix = "run corepy up, which adds it"
    elif block:
        why = f"the server block {' '.join(block.source.keys)} takes the name, and has no ingress"
        fix = "add ingress to that block, or remove the block"
    else:
        why, fix = "no server block has its zone", "add one, with ingress"
    place = server.setup.place(own.directive if own else block.source) if block else None
    target = verdict.targets[0]
    message = f"{title(target.claim.item)} has this host, and ingress would answer with "
    message += f"{target.destination.description}, but {why}"
    return Cause("dev-name-not-served", message, fix, "Corefile", "", place)


async def _verdict(server: Server, name: str) -> Verdict | None:
    """That of the Corefile's own `ingress`, or else of one that is made for the purpose."""
    if found := server.configuration.find_all(Ingress):
        return found[0].directory.verdict(None, name)
    path = Path("Corefile")
    chain = Chain(Setup(parse_corefile(path, _WITH_INGRESS % server.domain), path, "", True))
    other = Server(chain, replace(server.facts, watched=await _documents(server.facts)))
    async with other.running():
        return await _verdict(other, name)


async def _documents(facts: Facts) -> list[dict[str, Any]] | None:
    """A cluster's objects of the kinds that `ingress` reads. None for manifests."""
    if facts.source is None:
        return None
    from ..cluster import connect

    async with connect(facts.source) as cluster:
        listings = (cluster.client.objects(kind.api_version, kind.name) for kind in KINDS)
        found = await asyncio.gather(*listings, return_exceptions=True)
    documents, unread = [], []
    for kind, items in zip(KINDS, found, strict=True):
        if isinstance(items, ApiError):
            unread.append(kind.name)
        elif isinstance(items, BaseException):
            raise items
        else:
            documents += items
    if unread:
        facts.unchecked.append(f"whether an object has this host: cannot list {listed(unread)}")
    return documents


def is_node(facts: Facts, name: str) -> bool:
    """Where nodes are containers, the engine's resolver is the upstream, and knows their names."""
    pods = facts.inventory.pods.values() if facts.live else ()
    return any(facts.read(pod, ("spec", "nodeName"), str) == name for pod in pods)
