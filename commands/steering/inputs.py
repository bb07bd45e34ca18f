"""The files that a server answers from, which a report needs in order to explain a failure."""

import argparse
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

VARIABLE = "COREPY_INPUTS"
UNNAMED = "/proc/self/fd/"


class Inputs(msgspec.Struct, frozen=True):
    conf: str | None = None
    files: list[str] = []
    namespace: str | None = None
    """Of manifests that name none."""

    def encode(self) -> str:
        """For other processes, which cannot read an unnamed file."""
        readable = not any(name.startswith(UNNAMED) for name in self.files)
        return msgspec.json.encode(self if readable else Inputs()).decode()


def inherited_inputs() -> Inputs:
    """Those of the `corepy run` around this process."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(os.environ.get(VARIABLE, ""), type=Inputs)
    return Inputs()


def unnamed_file(data: bytes) -> Path:
    """A file that only this process and its forks can name."""
    with tempfile.TemporaryFile() as file:
        path = Path(f"{UNNAMED}{os.dup(file.fileno())}")
    path.write_bytes(data)
    return path


def namespace_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not the name of a namespace")
    return text
