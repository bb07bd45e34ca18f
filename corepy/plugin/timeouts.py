"""The limits on a client's connection."""

from dataclasses import dataclass


@dataclass
class Timeouts:
    """Seconds that a client with a connection may take."""

    read: float = 2
    """To send its first query, or the rest of one that it began."""
    write: float = 2
    """To read a reply."""
    idle: float = 8
    """To send its next query."""
    max_queries: int = 0
    """After so many the connection is closed. 0 means no limit."""
