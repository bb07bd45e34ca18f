"""etcd: serve the SkyDNS records in an etcd, as external-dns's CoreDNS provider writes them."""

import asyncio
from time import monotonic
from urllib.parse import urlsplit

from corepy import Directive, Handler, Plugin, Request, Response, parse_duration

from ..shared.repeats import first_use
from ..shared.upstreams import read_tls
from .answers import Answers
from .client import EtcdClient, EtcdError
from .services import Directory

_OPTIONS = ("path", "endpoint", "credentials", "tls", "min-lease-ttl", "max-lease-ttl")
_RETIRED = ("stubzones", "upstream", "debug")
_MARGIN_SECONDS = 0.3


class Etcd(Plugin):
    """etcd [ZONES...] { path PATH; endpoint URL...; credentials USER PASSWORD; tls ... }"""

    name = "etcd"
    repeatable = True
    in_diagnosis = "remote"

    def __init__(self, directive: Directive) -> None:
        use = first_use(self)
        self.zones = self._zones = use.zones(default=self.block.zones)
        for given in use.known_options(*_OPTIONS, *_RETIRED, "fallthrough"):
            if given.name in _RETIRED:
                self.block.warn(given, "it is retired and ignored; remove it")
        self._fallthrough = use.fallthrough()
        path = option.expect(1, usage="PATH")[0] if (option := use.option("path")) else "skydns"
        self._prefix = "".join(f"/{part}" for part in path.split("/") if part)
        least = _ttl(use.option("min-lease-ttl")) or 30
        self._lease_ttls = least, max(least, _ttl(use.option("max-lease-ttl")) or 86400)
        tls, login = None, []
        if option := use.option("tls"):
            option.expect(0, 3, "[CERT KEY] [CA]")
            tls = read_tls(option, self.block)[0]
        if option := use.option("credentials"):
            login = option.args
            if len(login) != 2:
                raise option.error("it takes two arguments", "write: credentials USER PASSWORD")
            option.secret(1)
        endpoints = ["http://localhost:2379"]
        if option := use.option("endpoint"):
            count, scheme = len(option.expect(1, None, "URL...")), "https" if tls else "http"
            endpoints = [option.value(at, lambda t: _endpoint(t, scheme)) for at in range(count)]
        self._client = EtcdClient(endpoints, tls, login)

    async def start(self) -> None:
        self._client.open()

    async def stop(self) -> None:
        await self._client.close()

    async def serve(self, request: Request, next: Handler) -> Response:
        directory = Directory(self._client, self._prefix, self._lease_ttls)
        answers = Answers(directory, self._zones.match(request.name) or ".", request)
        try:
            async with asyncio.timeout(request.deadline - monotonic() - _MARGIN_SECONDS):
                records = await answers.find()
            if records:
                response = request.reply(records, additional=answers.additional)
                response.truncated = answers.truncated
                return response
        except (EtcdError, TimeoutError, ValueError) as error:
            response = request.reply(authority=[answers.soa()], rcode="SERVFAIL")
            response.error = f"plugin/etcd: {str(error) or 'etcd did not answer in time'}"
            return response
        if records is None and self._fallthrough.covers(request.name):
            return await next(request)
        rcode = "NXDOMAIN" if records is None else "NOERROR"
        return request.reply(authority=[answers.soa()], rcode=rcode)


def _ttl(option: Directive | None) -> int:
    if option is None:
        return 0
    text = option.expect(1, usage="SECONDS|DURATION")[0]
    seconds = option.value(0, lambda _: parse_duration(f"{text}s" if text.isdigit() else text))
    if not 0 <= seconds < 2**32:
        raise option.error(f"{text} is out of range", f"give 0 to {2**32 - 1} seconds")
    return int(seconds)


def _endpoint(text: str, scheme: str) -> str:
    url = urlsplit(text if "://" in text else f"{scheme}://{text}")
    if "@" in url.netloc:
        raise ValueError("a URL may not hold a password; write: credentials USER PASSWORD")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f"{text!r} is not an HTTP endpoint; write it as http://HOST:2379")
    return f"{url.scheme}://{url.netloc}" + "0" * url.netloc.endswith(":")  # not HTTP's 80
