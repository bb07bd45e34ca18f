"""Which names look as if they were meant for the world outside the cluster."""

from functools import cache
from typing import Any

# Reserved by RFCs 6761, 6762, 7686 and 9476 and by ICANN, or in common private use.
_RESERVED = frozenset(
    "alt consul corp example home internal intranet invalid lan local localdomain localhost "  # noqa: SIM905
    "mail onion private test".split()
)


def has_public_ending(name: str) -> bool:
    """Whether it is under a top-level domain, or under one that is kept for private use."""
    *rest, ending = name.removesuffix(".").split(".")
    return bool(rest) and (ending in _RESERVED or _is_delegated(ending))


def is_public_suffix(name: str) -> bool:
    """Whether strangers register names directly under it, as under `com`, `co.uk` and the root."""
    name = name.removesuffix(".")
    if "." not in name:
        return not name or _is_delegated(name)
    return name != "home.arpa" and bool(_suffixes().is_public(name))


def _is_delegated(label: str) -> bool:
    # A few, such as za, are listed only through the suffixes below them.
    return _suffixes().publicsuffix(f"co.{label}") is not None


@cache
def _suffixes() -> Any:
    """The copy of the Public Suffix List that comes with the package."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)
