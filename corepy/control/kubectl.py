"""Running kubectl."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .endpoint import ControlError


class Kubectl:
    def __init__(
        self,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        program: str | Path = "kubectl",
        timeout: float = 30,
    ) -> None:
        if not shutil.which(program):
            raise ControlError(f"{program} is not on PATH; install it")
        flags = {"kubeconfig": kubeconfig, "context": context}
        self.command = [str(program), *(f"--{flag}={x}" for flag, x in flags.items() if x)]
        self.timeout = timeout

    def run(self, purpose: str, *words: str, input: str = "") -> str:
        """`purpose` goes into errors, as in "list the pods"."""
        try:
            done = subprocess.run(
                [*self.command, *words],
                input=input,
                capture_output=True,
                text=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise ControlError(f"kubectl did not {purpose} within {self.timeout:g} s") from None
        if done.returncode:
            # Before its verdict, kubectl logs each failed try.
            lines = [line for line in done.stderr.splitlines() if "memcache.go" not in line]
            raise ControlError(f"kubectl cannot {purpose}: {' '.join(lines)[-1000:]}")
        return done.stdout

    def items(self, purpose: str, *words: str, input: str = "") -> list[dict[str, Any]]:
        """The objects that it prints."""
        output = self.run(purpose, *words, "--output=json", input=input)
        found = json.loads(output or '{"items": []}')
        return list(found.get("items", [found]))
