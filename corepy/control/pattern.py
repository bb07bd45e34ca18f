"""Names with wildcards, as faults and the journal's filter take them."""

from ..wire.names import normalize_name
from .fields import read_text


def read_pattern(value: object) -> str:
    """In lower case. It keeps its final dot, or the lack of one."""
    text = read_text(value)
    if not text or any(char.isspace() for char in text):
        raise ValueError(f"{text!r:.300} is not a name such as db.example.com or *.example.com")
    name = normalize_name(text)
    return name if text.endswith(".") else name[:-1]


class NamePattern:
    """`*` stands for any text, dots too: `*.example.com`, `db.*`, `web-*.shop.*`."""

    def __init__(self, text: str) -> None:
        self.text = normalize_name(text)
        # Without the dot behind a last *, `db.*` also takes the bare `db.` that ends a search path.
        self._parts = (self.text[:-1] if self.text.endswith("*.") else self.text).split("*")

    def matches(self, name: str) -> bool:
        """One pass with no backtracking, whatever the name."""
        parts = self._parts
        if len(parts) == 1:
            return name == self.text
        at, end = len(parts[0]), len(name) - len(parts[-1])
        if at > end or not name.startswith(parts[0]) or not name.endswith(parts[-1]):
            return False
        for part in parts[1:-1]:
            if (at := name.find(part, at, end)) < 0:
                return False
            at += len(part)
        return True

    @property
    def anchor(self) -> str:
        """A text by which `PatternIndex` finds it: the name, `first.*`, `*.suffix.` or `*`."""
        if len(self._parts) == 1:
            return self.text
        if "." in self._parts[0]:
            return self._parts[0].partition(".")[0] + ".*"
        suffix = self._parts[-1].partition(".")[2]
        return "*." + suffix if suffix else "*"
