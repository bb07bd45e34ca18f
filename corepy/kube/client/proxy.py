"""Which proxy the environment asks for, by the rules that kubectl follows."""

import os
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

SOCKS = ("socks5", "socks5h")


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> str | None:
    def setting(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    parts = urlsplit(url)
    proxy = setting(f"{parts.scheme}_proxy")
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    exempt = ["localhost", "127.0.0.0/8", "::1", *setting("no_proxy").lower().split(",")]
    if not proxy or any(_covers(rule.strip(), host, port) for rule in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(rule: str, host: str, port: int) -> bool:
    """A rule is `*`, a network, or an address or domain with an optional port."""
    if rule == "*":
        return True
    if rule.count(":") == 1 or "]:" in rule:
        rule, _, only_port = rule.rpartition(":")
        if only_port != str(port):
            return False
    try:
        address = ip_address(host)
    except ValueError:
        domain = rule.removeprefix("*")  # With a first dot, it covers only the names below it.
        return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
    try:
        return address in ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        return False
