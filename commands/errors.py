"""How a command fails, and the exit codes that all of them share."""

OK = 0
FAILED = 1
"""The answer is no, or the command refused or failed to make its change."""
CANNOT_START = 2
"""Bad flags, bad input, or a cluster that cannot be read."""


class CommandError(Exception):
    """The cause, and after a semicolon the fix. It may have several lines."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status
