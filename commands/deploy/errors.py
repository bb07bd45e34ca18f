"""Why a swap stops."""


class SwapError(Exception):
    """A cause and its fix, ready to print."""
