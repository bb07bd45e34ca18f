"""Take private addresses out of forwarded replies, so that no outside name leads inside.

python no_rebinding.py
no_rebinding 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 fc00::/7 ::1
"""

from ipaddress import ip_address

from corepy import Directive, Handler, Plugin, Request, Response


class NoRebinding(Plugin):
    name = "no_rebinding"
    replayable = True  # what it does depends only on the reply and the Corefile

    def __init__(self, directive: Directive) -> None:
        count = len(directive.expect(1, None, "CIDR..."))
        self.networks = [directive.network(index) for index in range(count)]

    async def serve(self, request: Request, next: Handler) -> Response:
        response = await next(request)
        if response.relayed:  # also when the reply comes from the cache
            response.answer = [r for r in response.answer if not self.is_inside(r.address)]
            response.additional = [r for r in response.additional if not self.is_inside(r.address)]
        return response

    def is_inside(self, text: str | None) -> bool:
        if text is None:  # the record is not an address
            return False
        address = ip_address(text)
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self.networks)
