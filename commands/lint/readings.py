"""The ways to take a host name as a cluster name."""

from dataclasses import dataclass, replace

from corepy.kube.model import key
from corepy_plugins.shared.public_names import has_public_ending

from ..sources.similar import Spellings

_ENDING_WORDS = frozenset({"svc", "service", "services", "cluster", "local"})


@dataclass(frozen=True)
class Reading:
    """One way to take a host name as a cluster name."""

    endpoint: str
    service: str
    namespace: str
    qualified: bool = False
    """It has `svc` or the cluster's domain, so it can be nothing else."""
    public: bool = False
    """It can as well be a public name."""
    malformed: bool = False
    """It lacks `svc` or the namespace, or misspells the domain, so no cluster has it."""

    @property
    def key(self) -> str:
        return key(self.namespace, self.service)


def readings(host: str, namespace: str, domain: str) -> list[Reading]:
    """`domain` has no final dot."""
    labels = [x for x in host.removesuffix(".").split(".") if not x.startswith("_")]
    if _is_garbled(labels[2:], domain):
        return [Reading("", labels[0], labels[1], qualified=True, malformed=True)]
    if "svc" in labels[1:4]:
        at = labels.index("svc", 2) if "svc" in labels[2:4] else 1
        ending = ".".join(labels[at + 1 :])
        usual = ending in ("", domain, "cluster.local")
        if not (usual or Spellings([domain]).typos(ending)):
            return []
        if at == 1:
            return [Reading("", labels[0], "", qualified=True, malformed=True)]
        endpoint, service, home = ".".join(labels[: at - 2]), *labels[at - 2 : at]
        return [Reading(endpoint, service, home, True, malformed=not (usual and home))]
    short = ".".join(labels).removesuffix(f".{domain}").split(".")
    malformed = len(short) < len(labels)
    public = not malformed and has_public_ending(host)
    match short:
        case [service] if not malformed:
            found = [Reading("", service, namespace)]
        case [first, second]:
            found = [Reading("", first, second), Reading(first, second, namespace)]
        case [endpoint, service, home] if home != "pod":
            found = [Reading(endpoint, service, home)]
        case _:
            found = []
    return [replace(x, public=public, malformed=malformed) for x in found]


def _is_garbled(ending: list[str], domain: str) -> bool:
    """It has only the words of svc.cluster.local, but not as they belong."""
    if not _ENDING_WORDS.issuperset(ending) or {"svc", "cluster"}.isdisjoint(ending):
        return False
    if ending[0] != "svc" and "svc" in ending:
        ending = ending[1:]  # It is a pod's name, in a namespace called services.
    return ".".join(ending) not in ("svc", "svc.cluster.local", f"svc.{domain}", "cluster.local")
