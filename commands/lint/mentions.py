"""The host names in a text: in URLs, before ports, in lists and in connection strings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from ..causes.connections.urls import WEB, default_port, srv_labels

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}"
_TOKEN = re.compile(rf"(?<![\w.-])({_NAME})(?![\w.-])(?::(\d{{2,5}})(?![\w@-]|\.\d))?")
_LABELS = re.compile(r"(?:_[a-z0-9-]+\._[a-z]+\.)?(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\.)+")
_MISWRITTEN = re.compile(r"(?:[a-z][\w-]{0,62}\.)+(?:\.svc\.(?:[a-z]+\.)*)?")
"""With an underscore, as Compose allows, or without a namespace that a template did not find."""
_HOST_WORD = (
    r"host(?:name)?s?|servers?|addr(?:ess)?(?:es|s)?|endpoints?|ur[li]s?|brokers?|seeds?|peers|"
    r"nodes|service|svc|upstream|data source"
)
_IS_HOST_KEY = re.compile(rf"(?:{_HOST_WORD})$", re.IGNORECASE)
_OF_A_PROGRAM = re.compile(r"(?:server|service|svc)$", re.IGNORECASE)
"""Under such a key, a bare word is as often a program's name, for tokens or traces."""
_WORTH_READING = re.compile(
    rf"://|:\d\d|\.svc|\.local|{_HOST_WORD}|nslookup|nc |-h ", re.IGNORECASE
)
# What stands before a host, on its line.
_SCHEME = re.compile(r"(?<![\w+.-])([A-Za-z][\w+.-]*):///?(?:[^\s/@]*@)?(?>(?:[\w.:-]+,)*)$")
_KEY = re.compile(
    r"""(?<![\w.-])(Data Source|(?>[\w.-]+))["']?(?>\s*)[=:]"""
    r"""(?>[\s\["']*(?:[\w.:-]+["']?,\s*["']?)*)$"""
)
_FLAG = re.compile(r"""(?:^|\s)--?([\w.-]+)\s+["']?$""")
_NC = r"nc(?: -\w+(?: \d+)?)*"
_LOOKS_UP = re.compile(rf"\b(?:nslookup|getent a?hosts|{_NC}|pg_isready.* -h) +$")
_NETCAT = re.compile(rf"\b{_NC} +$")
_LIST = re.compile(r"(?>(?:[\w.:-]+, ?)*)")
_UNKNOWN_BEFORE = re.compile(r"[$%{})*\\]$|\$[({]$|\{\{[^}]*$|<$")
_PLACEHOLDER = re.compile(r"[.-](?:<(?!/)|[\[#])")
"""The rest of the name is to be filled in: web.<domain>."""
_UNKNOWN_LABEL = re.compile(
    r"(?:[})]|\$\w+|%[sd])\.(?=[a-z0-9-]+\.[a-z0-9-]+\.svc\b)"
    r"|(?:HOSTNAME|POD_NAME)[})]?\.(?=[a-z0-9-]+:\d\d)"
)
_POD = "\0"
"""It takes the place of such a label."""
_NUMBERED = re.compile(r"""([\w.-]*port)["']?\s*[=: ]\s*["']?(\d{2,5})\b""", re.IGNORECASE)
# nginx resolves these by itself, at each request and without the search path.
_RESOLVER = re.compile(r"^\s*resolver\s", re.MULTILINE)
_BY_RESOLVER = re.compile(r"\bset\s+\$|_pass\s[^;]*\$|^\s*server\s.*\sresolve\b")
_SETS_VARIABLE = re.compile(r"""\bset\s+\$\w+\s+["']?$""")
_NO_PORT = re.compile(r""":(?:[/"']|$)""")
"""What is left of a port whose value a template did not find."""
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|<!--)|^\s*(?:;|-- |/?\* )")
_UPSTREAM = re.compile(r"\bupstream\s+([\w.-]+)\s*\{")
# Names under these keys are compared or put in certificates, and secrets are left alone.
_NOT_LOOKED_UP = re.compile(
    r"no_?proxy|image|issuer|audience|origin|cors|allowed|trusted|whitelist|allowlist|suffix|"
    r"(?<![a-z])v(?:irtual)?[_.-]?host|"
    r"domain|server[_.-]?name|common[_.-]?name|dns[_.-]?names?|alt[_.-]?names?|subj|"
    r"\bcn=|\bdns(?:\.\d+)? ?[=:]|(?<![a-z])(?:sans?|sni)(?![a-z])|cert[\w.-]{0,20}hosts?|"
    r"(?:password|passwd|secret|token|description|summary)\W*$|\b(?:echo|printf)\b[^;|&=]*$",
    re.IGNORECASE,
)
_BEFORE_PATTERN = re.compile(r"\b(?:[ef]?grep|sed|awk) [^;&]*$")
_NETWORK_SCHEMES = re.compile(
    r"amqps?|dns|grpcs?|https?|kafka|ldaps?|mariadb|mongodb|mqtts?|mysql|nats|postgres(?:ql)?|"
    r"rediss?|smtps?|sqlserver|tcp|udp|wss?"
)
_NOT_HOSTS = frozenset({"false", "host", "localhost", "none", "null", "port", "tcp", "true", "udp"})
_CONTEXT = 300
_LONG = 1000
"""One line of this length is a file, such as a dashboard."""


@dataclass(frozen=True, slots=True)
class Mention:
    host: str
    port: int | None
    key: str
    """The setting that it is the value of."""
    line: int = 0
    """In the text, from 0."""
    may_be_code: bool = False
    """It is a bare word, and may as well be a variable, an example or a program's name."""
    in_file: bool = False
    """It is in a long text, of which the program may use only some."""
    scheme: str = ""
    port_is_written: bool = False
    """With the host. Otherwise it is the scheme's usual one, or that of a setting beside it."""
    port_is_sure: bool = False
    of_pod: bool = False
    """A pod's name, which is not known here, stands before it."""
    skips_search_path: bool = False
    probed: bool = False
    """A script connects to the port with nc."""

    @property
    def may_name_program(self) -> bool:
        return self.may_be_code and _OF_A_PROGRAM.search(self.key) is not None

    def with_port_among(self, settings: Mapping[str, object]) -> "Mention":
        """DB_HOST goes with DB_PORT. The keys of `settings` are in lower case."""
        found = None if self.port_is_written else _IS_HOST_KEY.search(self.key)
        port = str(settings.get(f"{self.key[: found.start()].lower()}port", "")) if found else ""
        if not (port.isdigit() and len(port) < 6):
            return self
        return replace(self, port=int(port), port_is_sure=not self.in_file)


@lru_cache(maxsize=1024)
def mentions(text: str, key: str = "") -> tuple[Mention, ...]:
    """`key` is the name of the whole text, as a variable has one."""
    return tuple(_in_text(text, key))


def is_host_key(key: str) -> bool:
    return _IS_HOST_KEY.search(key) is not None


def _in_text(text: str, key: str) -> Iterator[Mention]:
    if _NOT_LOOKED_UP.search(key):
        return
    whole = "\n" not in text.strip()
    aliases = () if whole else _UPSTREAM.findall(text)  # nginx's own names for its backends
    lines, has_resolver = text.split("\n"), _RESOLVER.search(text)
    for number, line in enumerate(lines):
        if _WORTH_READING.search(line) or (whole and _IS_HOST_KEY.search(key)):
            if comment := _COMMENT.search(line):
                line = line[: comment.start()]
            for found in _in_line(line, key if whole else "", not whole or len(text) > _LONG):
                if found.host in aliases and found.port in (None, 80, 443):
                    continue
                skips = bool(has_resolver and _BY_RESOLVER.search(line[:_LONG]))
                # The nearest wins: that on its own line, then the next line's.
                near = (
                    x[:_LONG]
                    for x in (*lines[number - 1 : number], *lines[number : number + 2][::-1])
                )
                ports = {x.lstrip("-").lower(): y for x, y in _NUMBERED.findall("\n".join(near))}
                yield replace(found, line=number, skips_search_path=skips).with_port_among(ports)


def _in_line(line: str, key: str, in_file: bool) -> Iterator[Mention]:
    line = _UNKNOWN_LABEL.sub(_POD, line)  # Of $(POD).db.shop.svc, the Service can be checked.
    for token in _TOKEN.finditer(line):
        host, after = token[1].lower(), line[token.end() : token.end() + _CONTEXT]
        name = host.removesuffix(".") + "."
        is_plain = host == token[1] and _LABELS.fullmatch(name)
        # In capitals it is a placeholder, and in a file it may be anything, unless it has a port.
        may_be_odd = not token[1].isupper() and (token[2] or not in_file)
        if name[:-1] in _NOT_HOSTS or not (
            is_plain or (may_be_odd and _MISWRITTEN.fullmatch(name))
        ):
            continue
        # After a port, a variable is the path: $request_uri.
        goes_on = after.startswith((*"{%*@=(",)) or (after.startswith("$") and not token[2])
        if host.replace(".", "").isdigit() or goes_on or _PLACEHOLDER.match(host[-1] + after):
            continue
        port = int(token[2]) if token[2] else None
        before = line[max(0, token.start() - _CONTEXT) : token.start()]
        if found := _in_context(host, port, before, after, key):
            may_be_code = found.may_be_code if in_file else found.may_name_program
            of_pod = before.endswith(_POD)
            yield replace(found, may_be_code=may_be_code, in_file=in_file, of_pod=of_pod)


def _in_context(host: str, port: int | None, before: str, after: str, key: str) -> Mention | None:
    """If the word stands where a host does."""
    qualified = ".svc." in f"{host}." or host.removesuffix(".").endswith(".cluster.local")
    unknown_port = after.startswith(":$") or (before.endswith("://") and _NO_PORT.match(after))
    if not (port or qualified or unknown_port) and after.startswith(":"):
        return None  # A key or a scheme.
    if not (port or qualified or _WORTH_READING.search(before[-120:]) or _is_in_list(before, key)):
        return None  # Most words end here, before the costly patterns.
    scheme = _SCHEME.search(before) if "://" in before else None
    if _UNKNOWN_BEFORE.search(before[-60:]) or (before.endswith("/") and not scheme):
        return None
    if scheme and (scheme[1] == "spiffe" or re.match(r"[^\s/,;]*@", after)):
        return None  # An identity, or a user's name.
    lead = (before[: scheme.start()] if scheme else before)[-120:]
    named = _KEY.search(lead) or _FLAG.search(lead)
    own_key = named[1] if named else key if _LIST.fullmatch(lead) else ""
    if scheme and not (port or qualified):
        words = scheme[1].lower().split("+")
        is_host = any(map(_NETWORK_SCHEMES.fullmatch, words))
    else:
        in_pairs = named and named[0].endswith("=") and after.startswith(" ")  # host=db port=5432
        ends = in_pairs or after[:1] in ("", ",", ";", '"', "'", "]", ":", "\r")
        is_value = ends and not before.endswith("@") and _IS_HOST_KEY.search(own_key)
        is_host = bool(port or qualified or is_value or _LOOKS_UP.search(lead))
    if not is_host or _NOT_LOOKED_UP.search(own_key) or _NOT_LOOKED_UP.search(_clause(lead, named)):
        return None
    if _BEFORE_PATTERN.search(before):
        return None
    sure = port or scheme or _LOOKS_UP.search(lead) or (qualified and _IS_HOST_KEY.search(own_key))
    word = scheme[1].lower() if scheme else ""
    found = Mention(host, port, own_key or key, may_be_code=not sure, scheme=word)
    if srv := srv_labels(word, after):
        return replace(found, host=f"{srv}.{host}")
    if not port and _NETCAT.search(lead) and (number := re.match(r" +(\d{2,5})\b", after)):
        return replace(found, port=int(number[1]), port_is_written=True, probed=True)
    if not port and scheme and _NO_PORT.match(after):
        return replace(found, port=default_port(word))
    if port or not scheme or after.startswith(":"):
        return replace(found, port_is_written=bool(port), port_is_sure=bool(port))
    if not after.startswith("/") and _SETS_VARIABLE.search(lead):
        return found  # The port may be added where the variable is used.
    # A program may add a port to http://db, but hardly to a URL that goes on.
    goes_on = after.startswith("/") or (word not in WEB and before.endswith("@"))
    return replace(found, port=default_port(word), port_is_sure=goes_on)


def _is_in_list(before: str, key: str) -> bool:
    return before[-2:].rstrip()[-1:] in ("", ",") and _IS_HOST_KEY.search(key) is not None


def _clause(lead: str, named: re.Match[str] | None) -> str:
    """What introduces a host that has no key of its own."""
    return named[0].partition("=")[0] + "=" if named and "echo" not in lead else lead
