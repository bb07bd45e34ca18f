"""Reading and writing resolv.conf."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from corepy_plugins.shared.search_domains import search_domains

RESOLV_CONF = Path("/etc/resolv.conf")
POD_NDOTS = 5
_MAX_NAMESERVERS = 3  # as in the C library


@dataclass(frozen=True)
class ResolvConf:
    nameservers: list[str]
    search: list[str] = field(default_factory=list)
    """Each domain has its final dot."""
    options: list[str] = field(default_factory=list)

    @classmethod
    def read(cls) -> Self:
        text, nameservers, options = "", list[str](), list[str]()
        with suppress(OSError):
            text = RESOLV_CONF.read_text("utf-8-sig", errors="replace")
        for line in text.splitlines():
            match re.split("[#;]", line)[0].split():
                case ["nameserver", address, *_]:
                    with suppress(ValueError):
                        nameservers.append(str(ip_address(address)))
                case ["options", *words]:
                    options += words
        search = [domain for domain in search_domains(text) if domain != "."]
        return cls(nameservers[:_MAX_NAMESERVERS] or ["127.0.0.1"], search, options)

    def for_pod(self, namespace: str, domain: str) -> Self:
        """As the kubelet writes it on a node that has this one."""
        search = [f"{namespace}.svc.{domain}", f"svc.{domain}", domain, *self.search]
        return replace(self, search=list(dict.fromkeys(search)), options=[f"ndots:{POD_NDOTS}"])

    def __str__(self) -> str:
        lines = [f"nameserver {address}" for address in self.nameservers]
        if self.search:
            lines.append("search " + " ".join(domain[:-1] for domain in self.search))
        if self.options:
            lines.append("options " + " ".join(self.options))
        return "\n".join(lines) + "\n"
