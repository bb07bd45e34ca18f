"""How the commands fail."""

import sys

from corepy import printable


class CommandError(Exception):
    """The cause, and after a semicolon the fix."""


def complain(command: str, problem: object) -> None:
    print(f"corepy {command}: {printable(str(problem))}", file=sys.stderr, flush=True)
