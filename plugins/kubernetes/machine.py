"""What the plugin needs to know of the machine, or the pod, that it runs in."""

from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path

from corepy import read_text

from ..shared.search_domains import search_domains

RESOLV_CONF = Path("/etc/resolv.conf")


def addresses(bound: Sequence[str]) -> list[str]:
    """Where the server can be reached: the bound addresses, or those of all interfaces."""
    found = [ip_address(text) for text in bound]
    if not found or any(address.is_unspecified for address in found):
        import ifaddr

        ips = [entry.ip for adapter in ifaddr.get_adapters() for entry in adapter.ips]
        found = [ip_address(ip if isinstance(ip, str) else ip[0]) for ip in ips]
    found = [address for address in found if not address.is_link_local]
    return [str(address) for address in [x for x in found if not x.is_loopback] or found]


def search_path() -> list[str]:
    """The node's search domains, which the kubelet appends to every pod's."""
    try:
        return search_domains(read_text(RESOLV_CONF))
    except OSError:
        return []
