"""Why a command stops."""


class DeployError(Exception):
    """A cause and its fix, ready to print."""
