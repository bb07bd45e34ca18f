"""What `control` and `faults` share: their place in the chain, and the way to a client's pod."""

from corepy import Plugin

from .fault import PodFinder

NO_PODS = "a client's namespace is known only with the kubernetes plugin; add it, or use client"


class FaultInjector(Plugin):
    """Stands behind the plugins that only watch, and in front of all that change or answer.

    So it meets the name that the client asked, and again any name that this is changed to.
    """

    replayable = True
    sees_changed_question = True
    pod_at: PodFinder | None = None

    def find_pods(self) -> None:
        """Turn on the Pod informer of this block's kubernetes plugin, or else of another's."""
        for block in (self.block, *self.block.configuration.blocks):
            if kubernetes := block.plugin("kubernetes"):
                kubernetes.need_pods()
                self.pod_at = kubernetes.pod_at
                return
