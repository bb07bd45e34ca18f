"""Imported first of all, so that a SIGUSR1 which comes while corepy loads does not kill it.

The Corefile has not been read by then, so there is nothing to reload. A program that only imports
corepy keeps its own handlers.
"""

import os
import signal
import sys
from itertools import pairwise


def _is_corepy_command() -> bool:
    program = os.path.basename(sys.argv[0]) if sys.argv else ""  # noqa: PTH119 - slow to import
    return program == "corepy" or (program == "-m" and ("-m", "corepy") in pairwise(sys.orig_argv))


if _is_corepy_command():
    signal.signal(signal.SIGUSR1, lambda *_: None)
