"""What `control` and `faults` share: their place in the chain, and the way to a client's pod."""

from collections.abc import Collection

from corepy import Plugin, Request, Response

from .fault import Fault, PodFinder, inflict

NO_PODS = "a client's namespace is known only with the kubernetes plugin; add it, or use client"
_RENAMERS = ("rewrite", "autopath")


class Gate(Plugin):
    """Stands behind the plugins that only watch, and in front of all that change or answer.

    So it meets the name that the client asked. Where a plugin may pass on another name, that
    name meets it too, at a second door.
    """

    replayable = True
    pod_at: PodFinder | None = None
    _has_second_door = False

    def link(self) -> None:
        plugins = self.block.plugins
        places = [
            at
            for at, plugin in enumerate(plugins)
            if plugin.name in _RENAMERS or isinstance(plugin, _SecondDoor)
        ]
        if places:
            plugins.insert(places[-1] + 1, _SecondDoor(self))
            self._has_second_door = True

    def find_pods(self) -> None:
        """Turn on the Pod informer of this block's kubernetes plugin, or else of another's."""
        for block in (self.block, *self.block.configuration.blocks):
            if kubernetes := block.plugin("kubernetes"):
                kubernetes.need_pods()
                self.pod_at = kubernetes.pod_at
                return

    async def inflict(self, faults: Collection[Fault], request: Request) -> Response | None:
        if self._has_second_door:
            label, question = f"{self.name}/question", f"{request.name} {request.type}"
            if request.metadata(label) == question:
                return None  # it had its turn at the first door
            request.set_metadata(label, question)
        return await inflict(faults, request, self.pod_at)


class _SecondDoor(Plugin):
    """A gate's second place in the chain. It answers in the gate's name.

    The gate itself cannot stand there, for it would then be started and told of each query twice.
    """

    replayable = True

    def __init__(self, gate: Gate) -> None:
        self.block, self.directive, self.log = gate.block, gate.directive, gate.log
        vars(self).update(name=gate.name, serve=gate.serve)
