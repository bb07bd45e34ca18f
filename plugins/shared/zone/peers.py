"""The addresses of primaries and secondaries in a Corefile."""

from ipaddress import ip_address

from corepy import parse_address

Address = tuple[str, int]


def parse_peer(text: str) -> Address:
    """An IP address, with port 53 unless it names one. As in CoreDNS, an empty one is 53."""
    has_port = text.count(":") == 1 or "]:" in text
    host, port = parse_address(text) if has_port else (text.strip("[]"), 53)
    port = 53 if text.endswith(":") else port
    return parse_ip(host), port


def parse_ip(text: str) -> str:
    """Spelled as `Request.client` is."""
    try:
        address = ip_address(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address") from None
    return str(getattr(address, "ipv4_mapped", None) or address)
