import json
import os
import subprocess
import sys
from pathlib import Path

from tests.drills import edited_plugin
from tests.support.needs import LAB, needs


@needs(*LAB)
def test_a_plugin_file_sees_every_repeat_and_is_edited_under_load_with_no_query_lost():
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, edited_plugin.__file__]
    report = json.loads(subprocess.check_output(command, env=env, timeout=240))

    own, cluster = (report["outcomes"][name] for name in edited_plugin.NAMES)
    editions = [f"192.0.2.{number}" for number in range(edited_plugin.EDITIONS + 1)]
    assert set(own) <= set(editions)
    assert len(own) > 2
    assert report["last"] == editions[-1]
    assert list(cluster) == ["10.96.0.1"]
    assert report["seen"]["answered"] == sum(own.values())
    # The probes of `loop` pass the plugin too.
    assert report["seen"]["passed"] >= sum(cluster.values()) > 100
