"""The warning of an upstream whose name only this very server can resolve."""

from corepy import Block, Directive

from .settings import Endpoint, Settings


def warn_of_own_services(directive: Directive, settings: Settings, block: Block) -> None:
    clusters = [plugin for plugin in block.configuration.plugins if plugin.name == "kubernetes"]
    if settings.resolvers or not clusters:
        return
    zones = [zone.rstrip(".") for plugin in clusters for zone in plugin.zones or ()]
    endings = (".svc", *(f".svc.{zone}" for zone in zones))
    for target in settings.targets:
        if isinstance(target, Endpoint) and target.host.lower().rstrip(".").endswith(endings):
            cause = f"{target.host} is a Service of the cluster that this server answers for"
            effect = "it is resolved before the server starts, which fails unless another one runs"
            block.warn(directive, f"{cause}, but {effect}; write the Service's cluster IP")
