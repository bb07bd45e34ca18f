"""Serve the names in a Service's annotation, such as `dns.example/aliases: db.test, sql.test`.

python aliases.py
aliases
"""

from corepy import Plugin, Record, normalize_name
from corepy.kube import Cluster


def aliases_of(service):
    names = service["metadata"].get("annotations", {}).get("dns.example/aliases", "")
    return [normalize_name(name) for name in names.replace(",", " ").split()]


class Aliases(Plugin):
    name = "aliases"
    replayable = True

    def link(self):
        kubernetes = self.block.require("kubernetes", Cluster)
        self.services = kubernetes.watch("v1", "Service", index=aliases_of)

    async def serve(self, request, next):
        if not (services := self.services.find(request, request.name)):
            return await next(request)
        ips = [ip for service in services for ip in service["spec"].get("clusterIPs", [])]
        records = [Record.of_address(request.name, 5, ip) for ip in ips if ip != "None"]
        return request.reply([record for record in records if record.type == request.type])
