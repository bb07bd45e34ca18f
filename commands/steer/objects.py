"""Ending the DNSRecord and DNSFault objects of a cluster."""

from corepy.control import objects
from corepy.control.client import ControlClient
from corepy.control.cluster import ClusterConnection
from corepy.control.labels import MADE_BY
from corepy.kube.discovery import SYSTEM

from ..cluster import Ref


def delete(cluster: ClusterConnection, namespace: str | None, whoever_made: bool) -> list[Ref]:
    """Those for the pods of this namespace, or else all."""
    found = [
        Ref(kind, item["metadata"]["namespace"], item["metadata"]["name"])
        for kind in ("DNSRecord", "DNSFault")
        for item in cluster.run(cluster.api.find(kind, namespace or ""))
        if whoever_made or item["metadata"].get("labels", {}).get(MADE_BY) == "command"
        if namespace != SYSTEM or item["spec"].get("namespace") == SYSTEM
    ]
    for ref in found:
        objects.delete(cluster, ref)
    return found


def wait_until_gone(client: ControlClient, deleted: list[Ref]) -> None:
    def gone() -> bool:
        listings = {"DNSRecord": client.records(), "DNSFault": client.faults()}
        acting = {f"{kind} {x.get('object')}" for kind, found in listings.items() for x in found}
        return acting.isdisjoint(map(str, deleted))

    cause = f"the objects are deleted, but after {objects.WAIT_SECONDS} s a replica still acts"
    objects.wait(gone, f"{cause} on them; see its log, for it may have lost the API server")
