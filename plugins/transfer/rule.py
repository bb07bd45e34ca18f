"""One `transfer` directive: who may have its zones, and who is told of changes."""

from corepy import Directive, Zones

from ..shared.zone.peers import Address, parse_ip, parse_peer


class Rule:
    def __init__(self, directive: Directive, default_zones: Zones) -> None:
        self.zones = directive.zones(default=default_zones)
        self.secondaries: list[Address] = []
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
                self.source = option.value(0, parse_ip)
        if not (self._anyone or self.secondaries):
            raise directive.error("it allows nobody", "add to ADDRESS... or to * in its braces")

    def allows(self, client: str) -> bool:
        return self._anyone or any(client == host for host, _ in self.secondaries)


def _secondary(text: str) -> Address:
    if "/" in text:
        fix = "for a network, write to * and limit it with acl"
        raise ValueError(f"{text!r} is not an IP address; {fix}")
    return parse_peer(text)
