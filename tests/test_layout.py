"""The shape of the source: small folders, and a server that loads nothing of the commands."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_folder_has_more_than_16_source_files():
    tops = ("commands", "corepy", "corepy_pytest", "plugins")
    files = [x for top in tops for x in (ROOT / top).rglob("*") if x.suffix in (".py", ".js")]
    counts = Counter(str(x.parent.relative_to(ROOT)) for x in files)
    assert counts and {folder: count for folder, count in counts.items() if count > 16} == {}


def test_the_server_imports_nothing_of_the_commands():
    script = """
import sys
from corepy.cli import main
from corepy.plugin.registry import installed_plugins
assert main(["-plugins", "-conf", "Corefile.example"]) == 0
for point in installed_plugins().values():
    point.load()
print("loaded:", *{"click", "corepy_commands", "rich"} & sys.modules.keys())
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout.endswith("\nloaded:\n"), ran.stderr
