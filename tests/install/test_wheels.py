"""Which wheels `up` gathers, through the real pip and uv, and what a pod makes of them."""

import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from corepy import VERSION
from corepy.kube.discovery import DnsDeployment
from corepy_commands.deploy.delivery import parts
from corepy_commands.deploy.delivery.requirements import plugin_requirements
from corepy_commands.deploy.delivery.wheels import Target, gather, wheels_in
from corepy_commands.errors import CommandError
from tests.install.index import script_block
from tests.install.site import HELLO
from tests.support.needs import require

HEADER = (
    '#!/usr/bin/env python\n# /// script\n# dependencies = [\n#   "b[x]>=2",\n#   "corepy_dns",\n'
)
HEADER += "#   'a; python_version < \"4\"',\n# ]\n#\n# ///"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
def test_a_plugins_header_is_read_however_it_was_saved(encoding, end):
    files = {"p.py": HEADER.replace("\n", end).encode(encoding), "q.py": b"", "data.db": b"\0"}
    assert plugin_requirements(files) == ['a; python_version < "4"', "b[x]>=2"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("# dependencies = []\nimport os", "is never closed"),
        ("# dependencies = []", "is never closed"),
        ("# dependencies = [\n# ///", "is not TOML"),
        ('# dependencies = ["a @ git+https://a.test/a"]\n# ///', "takes a from a URL that is no"),
        ('# dependencies = "a"\n# ///', "not a list"),
        ('# dependencies = ["--index-url x"]\n# ///', "names no package"),
        ('# dependencies = ["a\\n-e ."]\n# ///', "names no package"),
    ],
)
def test_a_bad_header_is_named(body, cause):
    with pytest.raises(CommandError, match=rf"p\.py:2: .*{cause}"):
        plugin_requirements({"p.py": f"\n# /// script\n{body}".encode()})


@pytest.fixture(params=["pip", "uv"])
def tool(request, index, monkeypatch, tmp_path):
    if request.param == "uv":
        require("uv")
        for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS"):
            monkeypatch.delenv(name)
        settings = {"FIND_LINKS": index.folder, "OFFLINE": 1, "CACHE_DIR": tmp_path, "NO_CONFIG": 1}
        for name, value in settings.items():
            monkeypatch.setenv(f"UV_{name}", str(value))
    return request.param


def names_in(bundle):
    return {name for wheel in wheels_in(bundle).values() for name in wheel.namelist()}


async def test_wheels_are_the_pods_and_are_cached(tool, index):
    for tag in ("cp314-cp314", "cp311-cp311"):
        for machine in ("x86_64", "aarch64"):
            needs = ["corepy-dns", "for_arm; platform_machine == 'aarch64'"]
            files = {f"{tag}-{machine}.so": b""}
            index.add("native", tag=f"{tag}-manylinux_2_28_{machine}", needs=needs, files=files)
    index.add("for_arm", files={"for_arm.py": b""})
    bundle = await gather(["native"], Target("3.14", "aarch64"))
    code = {name for name in names_in(bundle) if "dist-info" not in name}
    assert code == {"cp314-cp314-aarch64.so", "for_arm.py"}
    assert not [name for name in names_in(bundle) if "corepy" in name]
    shutil.rmtree(index.folder)
    assert await gather(["native"], Target("3.14", "aarch64")) == bundle
    index.folder.mkdir()
    with pytest.raises(CommandError, match=rf"(?s){tool} found no .*3.14 on s390x.*native"):
        await gather(["native"], Target("3.14", "s390x"))


async def test_a_damaged_cache_is_gathered_again(index):
    index.add("plain", files={"plain.py": b""})
    bundle = await gather(["plain"], Target("3.14", "x86_64"))
    [cached] = Path(os.environ["XDG_CACHE_HOME"], "corepy/wheels").iterdir()
    whole = cached.read_bytes()
    for damaged in whole[:-30], whole.replace(b"plain.py", b"plane.py"):
        cached.write_bytes(damaged)
        assert await gather(["plain"], Target("3.14", "x86_64")) == bundle


async def test_the_locked_version_wins_unless_a_plugin_needs_another(index):
    for version in ("0.1", index.locked["idna"], "999"):
        index.add("idna", version)
    for wanted, version in ("idna", index.locked["idna"]), ("idna<1", "0.1"):
        bundle = await gather([wanted], Target("3.14", "x86_64"))
        assert list(wheels_in(bundle)) == [f"idna-{version}-py3-none-any.whl"]


async def test_a_pod_unpacks_this_corepy_and_refuses_damage(index, tmp_path):
    index.add_server_needs()
    index.add("tool", files={"tool-1.data/purelib/tool.py": b"", "tool.bin": b"\x7fELF"})
    pod = {"containers": [{"name": "c", "env": [], "volumeMounts": []}], "volumes": []}
    deployment = {"metadata": {"namespace": "a"}, "spec": {"template": {"spec": pod}}}
    here = Target("{}.{}".format(*sys.version_info), os.uname().machine)
    stored = await parts.deliver(DnsDeployment(deployment, "c"), [here], ["tool"], ())
    mounted, home = tmp_path / "wheels", tmp_path / "home"
    (home / "left-over").mkdir(parents=True)
    mounted.mkdir()
    for key, data in (pair for body in stored.values() for pair in body["binaryData"].items()):
        (mounted / key).write_bytes(base64.b64decode(data))
    _, _, script, _, *arguments = pod["initContainers"][0]["command"]
    assert "$" not in script  # Kubernetes would expand it

    def unpack(*arguments):
        command = [sys.executable, "-c", script, mounted, *arguments]
        return subprocess.run(command, env={"PYTHONUSERBASE": home}, capture_output=True, text=True)

    assert unpack(*arguments).returncode == 0
    [site] = home.glob("*/*/site-packages")
    assert ((site / "tool.py").exists(), os.access(site / "tool.bin", os.X_OK)) == (True, True)
    assert not (home / "left-over").exists()
    checkout = Path(__file__).parents[2]
    assert (site / "corepy/cli.py").read_text() == (checkout / "corepy/cli.py").read_text()
    assert "whoami" in (site / f"corepy_dns-{VERSION}.dist-info/entry_points.txt").read_text()
    assert "not 3.99" in unpack("3.99", *arguments[1:]).stderr
    assert "no wheels for" in unpack(*arguments[:2]).stderr
    (mounted / key).write_bytes(b"damaged")
    assert "are damaged" in unpack(*arguments).stderr


def gathered():
    cached = Path(os.environ["XDG_CACHE_HOME"], "corepy/wheels").iterdir()
    return {name for path in cached for name in wheels_in(path.read_bytes().partition(b"\n")[2])}


def test_each_architecture_gets_the_extras_that_the_corefile_needs(site, index):
    index.add_server_needs("dnstap")
    for name, machine in ("a", "amd64"), ("b", "arm64"):
        site.add_node(name, architecture=machine)
    site.add_node("c", architecture="s390x", labels={"kubernetes.io/os": "windows"})
    text = site.up("--dry-run", "--add", "dnstap /tmp/tap.sock", image=None)
    assert [x for x in ("x86_64", "aarch64", "s390x") if f"- {x}=" in text] == ["x86_64", "aarch64"]
    names = {name.partition("-")[0] for name in gathered()}
    assert {"protobuf", "uvloop"} <= names
    assert names.isdisjoint({"click", "rich", "cryptography"})
    assert site.snapshot() == site.original


def test_a_plugins_packages_are_borrowed_for_the_check_or_refused_by_name(site, index, tmp_path):
    index.add_server_needs()
    plugin = tmp_path / "hello.py"
    flags = "--plugin", plugin, "--add", "hello 192.0.2.7"
    plugin.write_text("import borrowed\n" + HELLO.read_text())
    assert f"{plugin}:1: ModuleNotFoundError" in site.refusal(*flags, image=None)
    assert "first tried in the pods" in site.dry_run(*flags)  # an image may have it
    plugin.write_text(script_block("borrowed") + plugin.read_text())
    (index.folder / "borrowed-1.tar.gz").touch()
    assert "no wheel of borrowed for Python 3.14" in site.refusal(*flags, image=None)
    index.add("borrowed", files={"borrowed.py": b""})
    assert "warning" not in site.up("--dry-run", *flags, image=None)
    del sys.modules["borrowed"]


def test_wheels_have_a_limit(site, index, monkeypatch):
    index.add_server_needs()
    monkeypatch.setattr(parts, "MAX_BYTES", 1000)
    assert "put the packages in an --image" in site.refusal(image=None)


@pytest.mark.parametrize(("base", "cause"), [("a/python:3.14-alpine", "musl"), ("a:3.9", "3.11")])
def test_a_base_that_cannot_run_it_is_refused(site, base, cause):
    assert cause in site.refusal("--base-image", base, image=None)


def test_a_clouds_cluster_must_be_named(site, index):
    index.add_server_needs()
    site.add_node("a", provider="kind://docker/a/b")
    site.add_node("b", provider="aws:///eu-west-1a/i-1")
    assert "a cloud's (aws)" in site.refusal(image=None)
    site.dry_run()
    text = site.up(
        "--dry-run", "--context", "test", "--base-image", "a.test:5000/py:3.12", image=None
    )
    assert "Python 3.12 on x86_64" in text
