"""A server whose DNS address is known as well as its API."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ..control.client import TOKEN_VARIABLE, ControlClient, inherited_addresses
from ..control.endpoint import ControlError, Endpoint
from ..corefile.values import format_address, parse_address
from .asking import ask
from .reply import Reply
from .stub import Stub


class RunningServer(ControlClient):
    def __init__(self, host: str, port: int, *control: str, token: str | None = None) -> None:
        super().__init__(control, token=token)
        self.host, self.port, self.address = host, port, format_address(host, port)
        self.control_address = control[0]

    def ask(self, name: str, type: str = "A", *, tcp: bool = False, timeout: float = 5) -> Reply:
        """Ask once, over a socket. With no reply in time, raise TimeoutError."""
        return ask((self.host, self.port), name, type, tcp, timeout)

    def patch_resolver(self, *, timeout: float = 5) -> AbstractContextManager[None]:
        """In a `with` block, the look-ups of all this process's threads go to this server.

        As in the C library, a query with no reply is sent again after `timeout`, once.
        """
        from .patching import patched

        stub = Stub((self.host, self.port), timeout, self._unclaimed)
        return patched(stub, c_library=not self._is_system_resolver())

    def _unclaimed(self, name: str, since: float) -> bool:
        queries = self.queries(name, since=since)
        return bool(queries) and all(
            query.plugin not in ("control", "faults") and (query.outside or not query.answers)
            for query in queries
        )

    def _is_system_resolver(self) -> bool:
        """As under `corepy run`. The C library then does better, for it has the search path."""
        with suppress(OSError):
            first = Path("/etc/resolv.conf").read_text(errors="replace").split()[:2]
            return self.port == 53 and first == ["nameserver", self.host]
        return False


class _SharedServer(RunningServer):
    """It outlives the test, which sees only its own queries and takes its own changes back."""

    log = ""
    strict = True

    def begin(self) -> None:
        latest: dict[str, int] = {}
        for query in self.queries():
            latest[query.server] = max(query.id, latest.get(query.server, 0))
        self._after = latest


@contextmanager
def inherited_server() -> Iterator[RunningServer]:
    """The server that COREPY_CONTROL names, for the time of one test."""
    addresses, token = inherited_addresses(), os.environ.get(TOKEN_VARIABLE)
    api = Endpoint(addresses[0], addresses[0], token, 10)
    if not (listeners := api.call("GET", "/server")["dns"]):
        raise ControlError(f"{api.label}: this server does not serve plain DNS")
    host, port = parse_address(listeners[0])
    host = api.host if host in ("", "0.0.0.0", "::") else host
    control = [address.removeprefix("http://").rstrip("/") for address in addresses]
    server = _SharedServer(host, port, *control, token=token)
    server.begin()
    try:
        yield server
    finally:
        server.end_changes()
