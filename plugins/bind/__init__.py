"""bind: listen only on these addresses or interfaces."""

import ipaddress

from corepy import Block, Directive, Plugin, suggest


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

    def link(self) -> None:
        """Warn of a stub zone that the clients of this block's addresses never reach."""
        for port in {port for _, port in self.block.keys}:
            if self is not self.block.configuration.once((self.name, port), lambda: self):
                continue
            blocks = [b for b in self.block.configuration.blocks if _zones_on(b, port)]
            bound = [block for block in blocks if block.plugin(self.name)]
            unbound = [block for block in blocks if not block.plugin(self.name)]
            if any("." in _zones_on(b, port) for b in unbound):
                continue
            served = {zone for block in bound for zone in _zones_on(block, port)}
            for block in unbound:
                if served.isdisjoint(_zones_on(block, port)):
                    self._warn_of_unbound(block)

    def _warn_of_unbound(self, block: Block) -> None:
        source, ours = block.source, self.directive
        addresses = " ".join(word for use in ours.occurrences for word in use.args)
        block.warn(
            Directive(source.keys[0], file=source.file, line=source.line),
            f"this block lacks the bind of {ours.file}:{ours.line}, so queries to those addresses "
            f"never reach it; add: bind {addresses}",
        )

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


def _zones_on(block: Block, port: int) -> set[str]:
    return {zone for zone, its_port in block.keys if its_port == port}
