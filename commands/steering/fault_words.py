"""Faults from the words of the `faults` directive."""

from typing import Any

from corepy import ConfigError, Directive
from corepy_plugins.control.faults import fault_bodies


def read_faults(words: list[str]) -> list[dict[str, Any]]:
    """As POST /faults takes them. Raises ValueError."""
    if not words:
        raise ValueError("it is empty; write words such as 'name db.* rcode SERVFAIL'")
    try:
        return fault_bodies(Directive("faults", options=[Directive(words[0], words[1:])]))
    except ConfigError as error:
        raise ValueError(str(error).partition("faults: ")[2] or str(error)) from None
