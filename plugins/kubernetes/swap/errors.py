"""Why a swap stops."""


class SwapError(Exception):
    """A cause and its mend, ready to print."""
