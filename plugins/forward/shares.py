"""Who holds the places for waiting queries, so that one client cannot keep all others out."""

import asyncio


class Shares:
    """The waiting queries of each client, oldest first. A query's time-out ends its wait."""

    def __init__(self) -> None:
        self._held: dict[str, dict[asyncio.Timeout, None]] = {}
        self._largest = ""

    def add(self, client: str, wait: asyncio.Timeout) -> None:
        held = self._held.setdefault(client, {})
        held[wait] = None
        if len(held) > len(self._held.get(self._largest, ())):
            self._largest = client

    def remove(self, client: str, wait: asyncio.Timeout) -> None:
        held = self._held.get(client, {})
        if held.pop(wait, True) is None and not held:
            del self._held[client]

    def make_room(self, client: str) -> bool:
        """End the oldest wait of the client that holds the most, if this one holds far fewer."""
        most = self._held.get(self._largest, {})
        if len(most) <= 2 * len(self._held.get(client, ())) + 1:
            return False
        wait = next(iter(most))
        del most[wait]
        if wait.when() is not None:  # it was ended for the other limit, and is about to leave
            return self.make_room(client)
        wait.reschedule(0)
        return True
