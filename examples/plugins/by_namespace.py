"""Send one name to a different Service for each client namespace.

python by_namespace.py
by_namespace db.internal {
    staging db.staging.svc.cluster.local
    * db.shop.svc.cluster.local
}
"""

from corepy import Directive, Handler, Plugin, Request, Response, normalize_name
from corepy.kube import Cluster


class ByNamespace(Plugin):
    name = "by_namespace"

    def __init__(self, directive: Directive) -> None:
        directive.expect(1, usage="NAME")
        self.alias = directive.value(0, normalize_name)
        self.zones = [self.alias]  # all other names skip this plugin
        self.targets: dict[str, str] = {}
        for option in directive.options:
            option.expect(1, usage="TARGET")
            self.targets[option.name] = option.value(0, normalize_name)

    def link(self) -> None:
        self.kubernetes = self.block.require("kubernetes", Cluster)
        self.kubernetes.need_pods()

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.name != self.alias:
            return await next(request)
        pod = self.kubernetes.client_pod(request)
        target = self.targets.get(pod.namespace if pod else "*") or self.targets.get("*")
        if target is None:
            return request.deny()
        found = await request.lookup(target, request.type)
        alias = f"{self.alias} 5 IN CNAME {target}"
        return request.reply(alias, found.answer, authority=found.authority, rcode=found.rcode)
