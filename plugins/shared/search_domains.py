"""The search path of a resolv.conf, and the one that the kubelet writes for a pod."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from corepy import normalize_name, read_text

if TYPE_CHECKING:
    from corepy.kube import ClientPod

RESOLV_CONF = Path("/etc/resolv.conf")


def search_domains(text: str) -> list[str]:
    """The last `search` or `domain` line wins. As in libc, a word that is no name is skipped."""
    words: list[str] = []
    for line in text.splitlines():
        match re.split("[#;]", line)[0].split():
            case ["search", *listed]:
                words = listed
            case ["domain", domain, *_]:
                words = [domain]
    domains = []
    for word in words:
        with suppress(ValueError):
            domains.append(normalize_name(word))
    return domains


def node_search_path() -> list[str]:
    """This machine's search domains. On a node, the kubelet appends them to every pod's."""
    try:
        return search_domains(read_text(RESOLV_CONF))
    except OSError:
        return []


def pod_search_path(pod: "ClientPod", cluster_domain: str, node: Sequence[str]) -> list[str]:
    if pod.dns_policy == "None":
        return list(pod.searches)
    path = [*node, *pod.searches]
    uses_cluster = pod.dns_policy == "ClusterFirstWithHostNet" or not pod.host_network
    if uses_cluster and pod.dns_policy != "Default":
        services = f"svc.{cluster_domain}"
        path[:0] = f"{pod.namespace}.{services}", services, cluster_domain
    return list(dict.fromkeys(filter(None, path)))
