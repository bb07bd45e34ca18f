"""metadata: let the block's plugins publish labels for each query."""

from collections.abc import Callable

from corepy import Directive, Plugin, Request

from ..shared.interfaces import MetadataProvider


class Metadata(Plugin):
    """metadata [ZONES...]"""

    name = "metadata"
    in_diagnosis = "run"

    def __init__(self, directive: Directive) -> None:
        self._zones = directive.zones(default=self.block.zones)
        self._providers: list[Callable[[Request], None]] = []
        self._providers_allow_replay = True
        self.block.prepare = self._collect

    def link(self) -> None:
        for plugin in self.block.find_all(MetadataProvider):
            self._providers.append(plugin.provide_metadata)
            self._providers_allow_replay &= plugin.replayable

    def _collect(self, request: Request) -> None:
        if not self._zones.covers(request.name):
            return
        if not self._providers_allow_replay:
            request.forbid_replay()
        for provide in self._providers:
            provide(request)
