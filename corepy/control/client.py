"""A client for the `control` plugin of one server, or of several at once."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from http import HTTPStatus
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any
from urllib.parse import urlencode

import msgspec

from ..server.diagnosis.tracing import QueryTrace
from .change import Change, FaultChange, delete_all
from .endpoint import ControlError, Endpoint
from .fault import FaultSpec, read_fault
from .summary import Cause, Summary

DEFAULT_ADDRESS = "127.0.0.1:8153"
CONTROL_VARIABLE = "COREPY_CONTROL"
TOKEN_VARIABLE = "COREPY_TOKEN"
Clients = str | IPv4Address | IPv4Network | IPv6Address | IPv6Network


class LoggedQuery(msgspec.Struct, frozen=True):
    name: str
    type: str
    rcode: str | None
    """None if the query was dropped."""
    answers: list[str]
    plugin: str
    client: str
    pod: str | None
    namespace: str | None
    transport: str
    truncated: bool
    replayed: bool
    time: float
    duration: float
    server: str
    id: int = 0
    workload: str | None = None
    outside: bool = False
    faulted: bool = False
    written: str = ""
    """The name without the client's search domain, and without its last dot."""
    cause: Cause | None = None

    @property
    def result(self) -> str:
        """The rcode, or NODATA, TRUNCATED or DROPPED."""
        if self.truncated:
            return "TRUNCATED"
        return "NODATA" if self.rcode == "NOERROR" and not self.answers else self.rcode or "DROPPED"


def inherited_addresses() -> list[str]:
    return os.environ.get(CONTROL_VARIABLE, "").replace(",", " ").split()


class ControlClient:
    """Applies each change to all servers or to none, and merges their journals.

    An address is HOST:PORT. A mapping gives its addresses names, such as those of pods. With no
    address, COREPY_CONTROL and COREPY_TOKEN are used.
    """

    strict = False
    """A fixture sets it. A fault must then hit a query, and `end_changes` ends what is left."""

    def __init__(
        self,
        *addresses: str | Iterable[str] | Mapping[str, str] | Endpoint,
        token: str | None = None,
        timeout: float = 10,
    ) -> None:
        named: dict[str, str] = {}
        if not addresses:
            addresses = (inherited_addresses() or DEFAULT_ADDRESS,)
            token = token or os.environ.get(TOKEN_VARIABLE)
        self._endpoints = [given for given in addresses if isinstance(given, Endpoint)]
        for given in (x for x in addresses if not isinstance(x, Endpoint)):
            group = [given] if isinstance(given, str) else given
            named.update(group if isinstance(group, Mapping) else {a: a for a in group})
        self._endpoints += [Endpoint(*pair, token, timeout) for pair in named.items()]
        if not self._endpoints:
            raise ValueError("the list of addresses is empty")
        self._after: Mapping[str, int] = {}
        self._changes = ExitStack()

    def add_record(self, record: str, *more: str, namespace: str | None = None) -> Change:
        """Override or add a name, with zone-file lines such as "db.test. 5 IN A 192.0.2.9"."""
        scope = {"namespace": namespace} if namespace else {}
        made = self._add("/records", [{"record": x, **scope} for x in (record, *more)])
        return self._kept(Change(made))

    def fault(self, name: str = "*", *, must_hit: bool = True, **fields: Any) -> Change:
        """The keywords are the fields of FaultSpec, such as rcode, delay and except_.

        Times are seconds, text such as "200ms", or a timedelta.
        """
        return self.add_fault(fault_fields(name, fields), must_hit=must_hit)

    def add_fault(self, fields: Mapping[str, Any], *, must_hit: bool = True) -> Change:
        """The same, from the fields of POST /faults."""
        spec = fault_spec(fields)
        made = self._add("/faults", [spec.body()])
        change = FaultChange(made, spec.name, strict=self.strict) if must_hit else Change(made)
        return self._kept(change)

    def end_changes(self) -> None:
        self._changes.close()

    def _kept(self, change: Change) -> Change:
        if self.strict:
            self._changes.callback(change.remove)
        return change

    def records(self) -> list[dict[str, Any]]:
        return self.get("/records")

    def faults(self) -> list[dict[str, Any]]:
        """Those in force, on each server, with their `hits` so far."""
        return self.get("/faults")

    def queries(
        self,
        name: str | None = None,
        type: str | int | None = None,
        *,
        client: Clients | None = None,
        since: float | str | datetime | None = None,
        pod: str | None = None,
        namespace: str | None = None,
        rcode: str | int | None = None,
        after: Mapping[str, int] | None = None,
    ) -> list[LoggedQuery]:
        """The queries of all servers, oldest first. `after` has the last id seen of each server."""
        since = since.timestamp() if isinstance(since, datetime) else since
        filters = {"name": name, "type": type, "client": client, "since": since}
        filters |= {"pod": pod, "namespace": namespace, "rcode": rcode}
        found = []
        for endpoint in self._endpoints:
            wanted = filters | {"after": (after or self._after).get(endpoint.label)}
            given = urlencode({word: value for word, value in wanted.items() if value is not None})
            found += endpoint.listing(f"/queries?{given}")
        return sorted(msgspec.convert(found, list[LoggedQuery]), key=lambda query: query.time)

    def summaries(self, namespace: str | None = None) -> dict[str, Summary | ControlError]:
        """Each server's, or why it gave none. `corepy.control.gate.judge` makes sense of them."""
        path = f"/summary?{urlencode({'namespace': namespace or ''})}"
        found: dict[str, Summary | ControlError] = {}
        for endpoint in self._endpoints:
            try:
                found[endpoint.label] = msgspec.convert(endpoint.call("GET", path), Summary)
            except ControlError as error:
                old = ". It is an older corepy; run corepy up" * (error.status == 404)
                found[endpoint.label] = ControlError(f"{error}{old}", error.status)
        return found

    def trace(self, name: str, type: str = "A", **fields: str | int | None) -> QueryTrace:
        """The way of a query through the first server. The keywords are those of POST /trace."""
        found = self._endpoints[0].call("POST", "/trace", {"name": name, "type": type, **fields})
        return msgspec.convert(found, QueryTrace)

    def reload(self) -> list[dict[str, Any]]:
        """Begin a reload where files have changed. Each item has what one server runs now."""
        return [endpoint.call("POST", "/reload", {}) for endpoint in self._endpoints]

    def apart(self) -> "dict[str, ControlClient]":
        """A client for each server, by its name, so that one which is lost hides no other."""
        return {endpoint.label: ControlClient(endpoint) for endpoint in self._endpoints}

    def get(self, path: str) -> list[dict[str, Any]]:
        """What each server answers to a GET of this route. Each item names its `server`."""
        return [item for endpoint in self._endpoints for item in endpoint.listing(path)]

    def remove_records(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Remove some of what `records` listed. Those that come from objects stay."""
        self._remove("/records", records)

    def remove_faults(self, faults: Iterable[Mapping[str, Any]]) -> None:
        self._remove("/faults", faults)

    def clear_records(self) -> None:
        self._clear("/records")

    def clear_faults(self) -> None:
        self._clear("/faults")

    def clear_queries(self) -> None:
        self._clear("/queries")

    def reset(self) -> None:
        """Remove all records and faults, whoever added them, and empty the journals."""
        self._clear("/faults", "/records", "/queries")

    def _add(self, path: str, bodies: list[dict[str, Any]]) -> list[tuple[Endpoint, str]]:
        made: list[tuple[Endpoint, str]] = []
        try:
            for endpoint in self._endpoints:
                for body in bodies:
                    made.append((endpoint, f"{path}/{endpoint.call('POST', path, body)['id']}"))
        except BaseException:
            with suppress(ControlError):
                delete_all(made)
            raise
        return made

    def _remove(self, path: str, items: Iterable[Mapping[str, Any]]) -> None:
        endpoints = {endpoint.label: endpoint for endpoint in self._endpoints}
        delete_all(
            [(endpoints[item["server"]], f"{path}/{item['id']}") for item in items if item["id"]]
        )

    def _clear(self, *paths: str) -> None:
        delete_all([(endpoint, path) for endpoint in self._endpoints for path in paths])


def fault_fields(name: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": name, **{word.removesuffix("_"): value for word, value in keywords.items()}}


def fault_spec(fields: Mapping[str, Any]) -> FaultSpec:
    try:
        return read_fault(json.loads(json.dumps(dict(fields), default=_plain)))
    except ValueError as error:
        raise ControlError(str(error), HTTPStatus.BAD_REQUEST) from None


def _plain(value: object) -> object:
    """What JSON has no form for: a span of time, a set of names, or such as an address."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return list(value) if isinstance(value, Set | Iterator | ValuesView) else str(value)
