"""The clock that TTLs and replays count by."""

from time import monotonic

_skipped = 0.0


def now() -> float:
    """Seconds from an arbitrary start."""
    return monotonic() + _skipped


def skip(seconds: float) -> None:
    """Move the clock ahead, so that a test need not sleep."""
    global _skipped
    _skipped += seconds
