"""What a namespace looked up over a period, and whether the servers can vouch for all of it."""

from .evidence import FAIL_ON, Evidence, Verdict, judge
from .findings import Finding

__all__ = ["FAIL_ON", "Evidence", "Finding", "Verdict", "judge"]
