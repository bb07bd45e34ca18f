"""bind: listen only on these addresses or interfaces."""

import ipaddress

from corepy import Directive, Plugin, suggest


class Bind(Plugin):
    name = "bind"
    in_diagnosis = "run"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        for use in directive.occurrences:
            excepted = [a for option in use.known_options("except") for a in self._read(option)]
            self.block.addresses += [a for a in self._read(use) if a not in excepted]
        if not self.block.addresses and not self.block.checking:
            raise directive.error("no address is left to listen on", "except fewer of them")

    def _read(self, directive: Directive) -> list[str]:
        addresses = []
        for word in directive.expect(1, None, "ADDRESS|INTERFACE..."):
            try:
                addresses.append(str(ipaddress.ip_address(word)))
            except ValueError:
                addresses += self._of_interface(directive, word)
        return addresses

    def _of_interface(self, directive: Directive, name: str) -> list[str]:
        import ifaddr

        adapters = {adapter.name: adapter for adapter in ifaddr.get_adapters()}
        if name not in adapters:
            cause = f"{name!r} is neither an IP address nor an interface of this machine"
            if not (self.block.checking and name[:1].isalpha() and ":" not in name):
                raise directive.error(cause, suggest(name, adapters))
            self.block.warn(directive, cause)
            return []
        found = [ip.ip if isinstance(ip.ip, str) else ip.ip[0] for ip in adapters[name].ips]
        return [
            f"{address}%{name}" if address.startswith("fe80:") else address for address in found
        ]
