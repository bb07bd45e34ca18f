"""One `transfer` directive: who may have its zones, and who is told of changes."""

from ipaddress import ip_address

from corepy import Directive, Zones, parse_address


class Rule:
    def __init__(self, directive: Directive, default_zones: Zones) -> None:
        self.zones = directive.zones(default=default_zones)
        self.secondaries: list[tuple[str, int]] = []
        self.source: str | None = None
        self._anyone = False
        for option in directive.known_options("to", "source"):
            if option.name == "to":
                for index, word in enumerate(option.expect(1, None, "ADDRESS...")):
                    if word == "*":
                        self._anyone = True
                    else:
                        self.secondaries.append(option.value(index, _secondary))
            elif self.source:
                raise option.error("it is given twice", "keep one")
            else:
                option.expect(1, usage="ADDRESS")
                self.source = option.value(0, _plain_address)
        if not (self._anyone or self.secondaries):
            raise directive.error("it allows nobody", "add to ADDRESS... or to * in its braces")

    def allows(self, client: str) -> bool:
        return self._anyone or any(client == host for host, _ in self.secondaries)


def _secondary(text: str) -> tuple[str, int]:
    has_port = text.count(":") == 1 or "]:" in text
    host, port = parse_address(text) if has_port else (text.strip("[]"), 53)
    return _plain_address(host), port


def _plain_address(text: str) -> str:
    try:
        address = ip_address(text)
    except ValueError:
        fix = "; for a network, write to * and limit it with acl" if "/" in text else ""
        raise ValueError(f"{text!r} is not an IP address{fix}") from None
    return str(getattr(address, "ipv4_mapped", None) or address)
