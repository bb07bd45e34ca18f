"""The search path of a resolv.conf."""

import re
from contextlib import suppress

from corepy import normalize_name


def search_domains(text: str) -> list[str]:
    """The last `search` or `domain` line wins. As in libc, a word that is no name is skipped."""
    words: list[str] = []
    for line in text.splitlines():
        match re.split("[#;]", line)[0].split():
            case ["search", *listed]:
                words = listed
            case ["domain", domain, *_]:
                words = [domain]
    domains = []
    for word in words:
        with suppress(ValueError):
            domains.append(normalize_name(word))
    return domains
