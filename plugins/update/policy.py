"""Who may change a zone."""

from corepy import Block, Directive, Request, normalize_name

from ..shared.interfaces import SigningKeys
from ..shared.networks import Networks
from ..shared.zone.messages import find_signature
from .transaction import UpdateError


class Policy:
    """One `update` directive: who may change its zones."""

    def __init__(self, use: Directive) -> None:
        self.use = use
        self._keys: dict[str, Directive] = {}
        self._networks: list[Networks | None] = []
        for option in use.known_options("key", "unsigned", "store", "max_memory", "fallthrough"):
            if option.name == "key":
                for index in range(len(option.expect(1, None, "NAME..."))):
                    self._keys[option.value(index, normalize_name)] = option
            elif option.name == "unsigned":
                networks = [option.network(index) for index in range(len(option.args))]
                self._networks.append(Networks(networks) if networks else None)

    def find_keys(self, block: Block, origin: str) -> None:
        """Without a `key` option, the key is the only one that the block's own `tsig` defines."""
        tsig, fix = block.find(SigningKeys), "add tsig { secret NAME KEY }"
        if tsig and not tsig.zones.covers(origin):
            tsig = None
        if not self.use.option("key"):
            if tsig and len(tsig.key_names) > 1:
                names = sorted(tsig.key_names)
                cause = f"tsig has {len(names)} keys, and it is not said which may change {origin}"
                raise self.use.error(cause, f"name them in its braces, as in: key {names[0]}")
            if tsig and tsig.key_names:
                self._keys = dict.fromkeys(tsig.key_names, self.use)
            elif not self._networks:
                block.warn(self.use, f"every update for {origin} is refused; {fix}, or unsigned")
            return
        for name, option in self._keys.items():
            if not (tsig and tsig.knows(name)):
                block.warn(option, f"no tsig directive for {origin} has the key {name}; {fix}")

    def check(self, request: Request) -> None:
        if find_signature(request.query.data):
            raise UpdateError("NOTAUTH", "it is signed, but no tsig directive covers the zone")
        key, client = request.signed_by, request.client
        if key in self._keys or any(n is None or client in n for n in self._networks):
            return
        cause = f"the key {key} may not change the zone" if key else "it is not signed"
        raise UpdateError("REFUSED", cause)
