"""autopath: walk the client's search path on the server, so that one query is enough."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from corepy import Counter, Directive, Handler, Plugin, Record, Request, Response, Zones

from ..shared.interfaces import SearchPathProvider
from ..shared.repeats import last_use
from ..shared.search_domains import search_domains

_SUCCESSES = Counter(
    "coredns_autopath_success_total", "Queries answered from a later search domain.", ["server"]
)


@runtime_checkable
class _WatchesPods(Protocol):
    def need_pods(self) -> None: ...


class Autopath(Plugin):
    """autopath [ZONES...] RESOLV-CONF|@PLUGIN

    A plugin can be named if it has a method `search_path(request)` that gives the client's domains.
    """

    name = "autopath"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True
    changes_question = True

    def __init__(self, directive: Directive) -> None:
        directive = last_use(self)
        *zones, source = directive.expect(1, None, "[ZONES...] RESOLV-CONF|@PLUGIN")
        try:
            self.zones = Zones(zones or self.block.zones)
        except ValueError as error:
            raise directive.error(str(error)) from None
        self._provider = source[1:] if source.startswith("@") else None
        domains = self._read(Path(source)) if self._provider is None else []
        self._search_path: Callable[[Request], Sequence[str]] = lambda request: domains

    def _read(self, path: Path) -> list[str]:
        text = self.block.read_file(self.directive, path)
        domains = search_domains(text or "")
        if text is not None and not domains:
            self.block.warn(self.directive, f"{path} has no search line, so this does nothing")
        return domains

    def link(self) -> None:
        if self._provider is None:
            return
        provider = self.block.plugin(self._provider)
        if provider is None:  # CoreDNS starts all the same.
            cause = f"this block has no plugin {self._provider!r}, so this does nothing"
            self.block.warn(self.directive, cause)
            return
        able = self.block.find_all(SearchPathProvider)
        if not (isinstance(provider, SearchPathProvider) and provider in able):
            fix = "write @kubernetes, or the path of a resolv.conf"
            raise self.directive.error(f"{self._provider} does not know search paths", fix)
        if isinstance(provider, _WatchesPods):
            provider.need_pods()
        self._search_path = provider.search_path

    async def serve(self, request: Request, next: Handler) -> Response:
        # Ask first: a name that exists needs no look at the client, so its reply can be replayed.
        first = await next(request)
        if first.rcode != "NXDOMAIN":
            return first
        domains = self._search_path(request)
        if not domains or not request.name.endswith(f".{domains[0]}"):
            return first
        stem = request.name.removesuffix(domains[0])
        for domain in dict.fromkeys([*domains[1:], "."]):
            try:
                attempt = request.replace(name=stem if domain == "." else stem + domain)
            except ValueError:  # too long to be a name
                continue
            response = await next(attempt)
            if response.rcode != "NXDOMAIN":
                if response.rcode == "NOERROR":
                    request.count(_SUCCESSES.labels(request.origin.server))
                return _aliased(request.name, attempt.name, response)
        return first


def _aliased(asked: str, found: str, response: Response) -> Response:
    """Lead from the name that was asked to the records, so that the client accepts them."""
    answer, authority, additional = response.records()
    if answer:
        alias = Record.of_target(asked, "CNAME", answer[0].ttl, found)
        response.set_records([alias, *answer], authority, additional)
    return response
