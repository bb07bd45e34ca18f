import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from corepy import cli
from tests.support.needs import require

HERE = Path(__file__).parent
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def corepy(capsys):
    def run(*arguments, status=0):
        assert cli.main(list(arguments)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "json" in arguments else out

    return run


class Machine:
    """Runs commands on the machine of machine.py, as the user nobody, in `home`."""

    def __init__(self, pid, home):
        self.home = home
        self._enter = ["nsenter", f"--target={pid}", "--net", "--mount", "env", f"--chdir={home}"]
        self.path = f"{Path(sys.executable).parent}:/usr/bin:/usr/sbin:/bin"

    def popen(self, *command, root=False, prepare="", **options):
        """`prepare` is a script that root runs first, in a mount namespace for this command."""
        first = ["unshare", "-m", "sh", "-ec", f'{prepare}\nexec "$@"', "-"] if prepare else []
        words = [*self._enter, *first, *([] if root else NOBODY), *map(str, command)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {"PATH": self.path, "HOME": str(self.home)}
        return subprocess.Popen(words, env=env, text=True, **pipes | options)

    def call(self, *command, input="", **options):
        with self.popen(*command, **options) as process:
            try:
                output = process.communicate(input, timeout=120)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, *output)

    def run(self, *arguments, **options):
        """What `corepy run` prints. It must succeed, and add nothing to standard error."""
        done = self.call("corepy", "run", *arguments, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def only(self, *programs):
        """The start of a command whose PATH has just corepy and these programs."""
        folder = Path(tempfile.mkdtemp(dir=self.home))
        folder.chmod(0o755)
        for name in ("corepy", *programs):
            (folder / name).symlink_to(shutil.which(name, path=self.path))
        return ["env", f"PATH={folder}"]


@pytest.fixture(scope="session")
def machine():
    require("root", "namespaces", "ip", "nsenter", "setpriv", "pasta", "slirp4netns", "curl")
    command = [sys.executable, HERE / "machine.py"]
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as home,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        os.chown(home, 65534, 65534)
        Path(home).chmod(0o755)
        assert process.stdout.readline() == b"ready\n"
        yield Machine(process.pid, Path(home))


@pytest.fixture
def node_domain(tmp_path, monkeypatch):
    """The servers in this process find a search domain in their resolv.conf."""
    (path := tmp_path / "resolv.conf").write_text("search corp.test\n")
    monkeypatch.setattr("corepy_plugins.shared.search_domains.RESOLV_CONF", path)
