"""The settings of one run, and what it takes out of an earlier one's."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corepy import read_text

from ...cluster import Object, Ref
from ...errors import CommandError
from ..delivery.parts import BASE_IMAGE

MAX_BYTES = 1 << 20
"""Kubernetes' limit for a ConfigMap."""
_KEY = re.compile(r"(?!\.\.)[-._a-zA-Z0-9]{1,253}")
_RESERVED = re.compile(
    r"POD_NAME(SPACE)?|PYTHON(USERBASE|PYCACHEPREFIX)|COREPY_(KEY_\d+|SELF_TEST|UPDATE_STORE)"
)

Given = dict[str, Any]
"""Some of the fields of `Settings`."""


@dataclass(frozen=True)
class Settings:
    plugins: dict[str, bytes] = field(default_factory=dict)
    added: tuple[str, ...] = ()
    corefile: str | None = None
    replicas: int | None = None
    ingress: bool = True
    image: str | None = None
    base_image: str = BASE_IMAGE
    env: dict[str, str] = field(default_factory=dict)
    secret_env: tuple[str, ...] = ()
    secret_files: tuple[str, ...] = ()
    rules: dict[Ref, Object] = field(default_factory=dict)
    """The specs of DNSRecord and DNSFault objects."""
    origins: dict[tuple[str, str], str] = field(default_factory=dict)
    """Where the user gave ("plugin", NAME), ("added", TEXT) or ("corefile", "")."""
    private: frozenset[str] = frozenset()
    """The variables of `env` that are secret, whatever they look like."""

    def described(self) -> list[str]:
        """Each thing that is more than the default, in words that compare from run to run."""
        lines = [" ".join(text.split()) for text in self.added]
        rules = [spec.get("records") or [spec] for spec in self.rules.values()]
        return [
            *(f"the plugin file {name}" for name in self.plugins),
            *(f"the line {line}" for line in lines),
            *(["the Corefile that was given with --corefile"] * (self.corefile is not None)),
            *([f"the image {self.image}"] * bool(self.image)),
            *(f"the variable {name}" for name in self.env),
            *(f"the variables from the Secret {name}" for name in self.secret_env),
            *(f"the files from the Secret {name}" for name in self.secret_files),
            *(
                f"the record {rule}" if isinstance(rule, str) else f"the fault {_in_short(rule)}"
                for listed in rules
                for rule in listed
            ),
        ]


def _in_short(spec: Object) -> str:
    return ", ".join(f"{key}: {value}" for key, value in sorted(spec.items()))


def image_name(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f"{text!r} is not an image's name, such as corepy:dev")
    return text


def secret_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", text):
        raise ValueError("this is not the name of a Secret; give the name, and not its content")
    return text


def variable(name: str, value: str | None) -> str:
    """With no value, it has this machine's."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name has only letters, digits and _, as in NAME=VALUE")
    if _RESERVED.fullmatch(name):
        raise ValueError(f"corepy up sets {name} itself; choose another name")
    if value is None and name not in os.environ:
        raise ValueError(f"{name} is not set here; set it, or give it a value")
    return os.environ[name] if value is None else value


def read_plugins(paths: Collection[Path]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path in paths:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise CommandError(f"cannot read {path}: {error.strerror}; name a file") from None
        if not _KEY.fullmatch(path.name):
            raise CommandError(
                f"{path}: a ConfigMap takes names of A-Z a-z 0-9 - _ . only; rename it"
            )
        if files.setdefault(path.name, data) != data:
            raise CommandError(f"two different files are called {path.name}; rename one")
    if sum(map(len, files.values())) > MAX_BYTES:
        raise CommandError(
            "the plugin files exceed a ConfigMap's 1 MiB; put the large ones in a volume"
        )
    if files and not any(name.endswith(".py") for name in files):
        raise CommandError("none of the plugin files ends in .py, so none would be loaded")
    return files


def read_file(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}; name a file") from None
