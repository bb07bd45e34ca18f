"""Python 3.11.2, which Debian 12 has, matches a possessive group wrongly. Atomic groups work."""

import ast
import re
from pathlib import Path

PROJECT = Path(__file__).parents[1]
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_pattern_repeats_a_group_possessively():
    found = [
        f"{path.relative_to(PROJECT)}:{node.lineno}"
        for folder in ("commands", "corepy", "plugins")
        for path in (PROJECT / folder).rglob("*.py")
        if POSSESSIVE_GROUP.search(text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and POSSESSIVE_GROUP.search(str(node.value))
    ]
    assert not found, "write (?>(?:...)*) in place of (?:...)*+"
