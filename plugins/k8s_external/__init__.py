"""k8s_external: publish the external and load balancer addresses of Services in other zones."""

from collections.abc import Iterable

from corepy import (
    Directive,
    Handler,
    Plugin,
    Record,
    Request,
    Response,
    Zones,
    normalize_name,
    provides,
)
from corepy.zone.server import ZoneProvider

from ..shared.interfaces import ExternalPublisher
from ..shared.repeats import merged_uses

_DEFAULT_TTL, _MAX_TTL = 5, 3600


@provides(ZoneProvider)
class K8sExternal(Plugin):
    """The records come from the block's `kubernetes` plugin, which holds the Services."""

    name = "k8s_external"
    in_diagnosis = "run"
    repeatable = True
    replayable = True
    zones: Zones

    def __init__(self, directive: Directive) -> None:
        directive = merged_uses(self)
        self.zones = directive.zones(default=self.block.zones)
        self._fallthrough = directive.fallthrough()
        self._ttl, self._apex, self._headless = _DEFAULT_TTL, "dns", False
        for option in directive.known_options("apex", "fallthrough", "headless", "ttl"):
            if option.name == "ttl":
                option.expect(1, usage="SECONDS")
                self._ttl = option.integer(high=_MAX_TTL)
            elif option.name == "apex":
                option.expect(1, usage="LABEL")
                self._apex = option.value(0, self._apex_labels)
            elif option.name == "headless":
                option.expect(0)
                self._headless = True

    def _apex_labels(self, text: str) -> str:
        labels = text.removesuffix(".")
        # The longest name that is made of it must be valid.
        normalize_name(f"hostmaster.{labels}.{max(self.zones, key=len).lstrip('.')}")
        return normalize_name(f"{labels}.")[:-1]

    def link(self) -> None:
        if (kubernetes := self.block.find(ExternalPublisher)) is None:
            raise self.directive.error("it needs the kubernetes plugin", "add that to this block")
        self._kubernetes = kubernetes

    def activate(self) -> None:
        self._responder = self._kubernetes.external(
            self.zones, self._fallthrough, self._ttl, self._apex, self._headless
        )

    async def serve(self, request: Request, next: Handler) -> Response:
        return await self._responder.serve(request, next)

    def transfer(self, zone: str) -> Iterable[Record] | None:
        return self._responder.transfer(zone)

    def diagnosis_records(self) -> Iterable[Record]:
        """Without the apex's records, which tell of the server."""
        return (x for zone in self.zones for x in self.transfer(zone) or () if x.name != zone)
