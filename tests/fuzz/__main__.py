"""Fuzz one parser with atheris: python -m tests.fuzz HARNESS [libFuzzer flags]

A finding is saved in the current folder as crash-*; add its input to test_fuzz.py.
"""

import contextlib
import importlib
import os
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz import HARNESSES


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in HARNESSES:
        sys.exit(f"usage: python -m tests.fuzz {'|'.join(HARNESSES)} [-max_total_time=60]")
    with atheris.instrument_imports(include=["corepy", "corepy_plugins"]):
        harness = importlib.import_module(f"tests.fuzz.{sys.argv[1]}")
    flags = ["-max_total_time=60", "-timeout=10", f"-artifact_prefix={Path.cwd()}/", *sys.argv[2:]]
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(harness.SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        # libFuzzer ends its process without unwinding, so the folders need a parent to clear them.
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        with contextlib.chdir(folder):
            atheris.Setup([sys.argv[0], corpus, *flags], harness.check)
            atheris.Fuzz()


main()
