"""What can go wrong between corepy and the API server."""

from corepy import ConfigError


class ApiError(Exception):
    """A request that failed. `status` is the HTTP status, or 0 if there was no usable reply."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """Seconds that the server asked to be left alone."""


class MissingFile(ConfigError):
    """Credentials that are not on this machine, though they may be where the server runs."""


class DiscoveryError(Exception):
    """The cluster's DNS is not set up in a way that corepy can tell. It says the cause and fix."""
