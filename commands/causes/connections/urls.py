"""The hosts and ports in a URL or a connection string. Nothing else of it is kept."""

import re
from dataclasses import dataclass, field

from corepy import normalize_name
from corepy.kube.hosts import canonical

DEFAULT_PORTS = {
    scheme: port
    for port, schemes in {
        22: "sftp ssh",
        25: "smtp",
        80: "http ws",
        389: "ldap",
        443: "https wss",
        465: "smtps",
        636: "ldaps",
        1433: "mssql sqlserver",
        1521: "oracle",
        1883: "mqtt",
        3306: "mariadb mysql",
        4222: "nats",
        5432: "postgres postgresql",
        5671: "amqps",
        5672: "amqp",
        6379: "redis rediss valkey",
        6650: "pulsar",
        7687: "bolt neo4j",
        8883: "mqtts",
        9042: "cassandra",
        9092: "kafka",
        11211: "memcached",
        26379: "sentinel",
        27017: "mongodb",
    }.items()
    for scheme in schemes.split()
}
WEB = ("http", "https", "ws", "wss")
_SCHEME = re.compile(r"\(?([a-z][\w+.-]*(?::[a-z][\w+.-]*)*):(?:\(\w+:)?///?", re.IGNORECASE)
_ORACLE = re.compile(r"jdbc:oracle:\w+:.*@(?:\w*:?//)?([\w.-]+(?::\d+)?)", re.IGNORECASE)
_PAIR = re.compile(r"(?:^|[\s;])(host|server|data source|port)\s*=\s*(?:tcp:)?([^\s;]+)", re.I)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]*))(?::(\d{1,5}))?")
_MOST_HOSTS = 64


@dataclass(frozen=True)
class Target:
    host: str
    """A name, with a final dot only if it had one, or an address."""
    port: int | None
    scheme: str = ""
    port_is_default: bool = False
    srv: str = ""
    """The labels that the client puts in front of the host, to ask for SRV records."""
    path: str = field(default="/", repr=False)
    """It chooses a route's rule, and is never shown."""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def protocol(self) -> str | None:
        return "UDP" if "udp" in self.scheme else "TCP" if self.scheme else None


def default_port(scheme: str) -> int | None:
    """Also of jdbc:postgresql, postgresql+asyncpg and redis+sentinel."""
    words = reversed(re.split(r"[:+]", scheme.lower()))
    return next((DEFAULT_PORTS[x] for x in words if x in DEFAULT_PORTS), None)


def srv_labels(scheme: str, rest: str) -> str:
    if scheme.lower() != "mongodb+srv":
        return ""
    named = re.search(r"[?&]srvServiceName=([\w-]{1,62})", rest, re.IGNORECASE)
    return f"_{named[1].lower() if named else 'mongodb'}._tcp"


def parse_url(text: str) -> list[Target]:
    """Raises ValueError, which never quotes the text, for any part of it may be a password."""
    text = text.strip()
    if oracle := _ORACLE.match(text):
        return _targets([oracle[1]], "oracle")
    if not (found := _SCHEME.match(text)) and (pairs := _PAIR.findall(text)):
        values = {key.lower(): value for key, value in pairs}
        port, hosts = values.pop("port", ""), next(iter(values.values()), "")
        listed = re.sub(r",(\d+)$", r":\1", hosts.partition("\\")[0]).split(",")
        return _targets([f"{x}:{port.split(',')[0]}" if port else x for x in listed], "")
    scheme, rest = (found[1].lower(), text[found.end() :]) if found else ("", text)
    # A list may repeat the scheme and the credentials.
    hosts, paths = zip(*(_split(x, scheme) for x in re.split(r",[\w+]+://", rest)), strict=True)
    return _targets(",".join(hosts).split(","), scheme, srv_labels(scheme, rest), paths[0])


def _split(text: str, scheme: str) -> tuple[str, str]:
    """The hosts and the path. People leave @, / and # in a password as they are."""
    # An @ in a parameter, as in ?user=me@example.com, is not the end of the credentials.
    before = re.split(r"[?;]\w+=", text)[0]
    if "@" not in before and re.search(r":(?!\d+\b)", re.sub(r"\[.*?\]", "", before)):
        before = text
    if scheme in WEB:
        before, *path = re.split(r"[/?#]", before)
        if ":" in before and any("@" in part[1:] for part in path):
            raise ValueError("it is not clear which @ ends its password; percent-encode the others")
    text = text[before.rfind("@") + 1 :]
    hosts, rest = re.findall(r"^(?:tcp\()?([^/?#;\\)]*)\)?(/[^?#]*)?", text)[0]
    return hosts, rest or "/"


def _targets(hosts: list[str], scheme: str, srv: str = "", path: str = "/") -> list[Target]:
    if len(hosts) > _MOST_HOSTS:
        raise ValueError(f"it has more than {_MOST_HOSTS} hosts")
    targets = []
    for text in hosts:
        if not (found := _HOST.fullmatch(text.strip().lower())):
            raise ValueError(
                "it is not a name, HOST:PORT or a URL with a host; percent-encode a password"
            )
        host, port = found[1] or found[2], int(found[3]) if found[3] else None
        if port is not None and not 0 < port < 65536:
            raise ValueError("its port is not from 1 to 65535")
        try:
            _ = canonical(host) or normalize_name(host)
        except ValueError:
            raise ValueError("its host is not a valid name") from None
        usual = None if srv else default_port(scheme)
        targets.append(Target(host, port or usual, scheme, port is None, srv, path))
    return list(dict.fromkeys(targets))
