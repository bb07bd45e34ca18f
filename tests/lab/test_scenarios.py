"""corepy gives CoreDNS's recorded replies."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import LAB

HERE = Path(__file__).parent
SCENARIOS = sorted(path.parent.name for path in HERE.glob("scenarios/*/Corefile"))


@pytest.mark.needs(*LAB)
@pytest.mark.timeout(600)
def test_every_scenario_passes_in_full():
    server = f"{sys.executable} -m corepy"
    command = [sys.executable, HERE / "conformance.py", "--server", server, *SCENARIOS]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(scenario in result.stdout for scenario in SCENARIOS)
