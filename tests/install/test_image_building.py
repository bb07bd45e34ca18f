"""How `up` builds and loads its image. Docker, kind, k3d and minikube are scripts that log."""

import tomllib

import pytest

from corepy_commands.deploy.delivery.image import Image
from corepy_commands.deploy.delivery.nodes import provide
from corepy_commands.deploy.delivery.requirements import plugin_requirements
from corepy_commands.errors import CommandError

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
        ('# dependencies = "a"\n# ///', "not a list"),
        ('# dependencies = ["--index-url x"]\n# ///', "names no package"),
        ('# dependencies = ["a\\n-e ."]\n# ///', "names no package"),
    ],
)
def test_a_bad_header_is_named(body, cause):
    with pytest.raises(CommandError, match=rf"p\.py:2: .*{cause}"):
        plugin_requirements({"p.py": f"\n# /// script\n{body}".encode()})


def test_the_tag_follows_the_content(monkeypatch):
    names = {Image([]).name, Image([]).name, Image(["a"]).name}
    monkeypatch.setenv("COREPY_BUILD_FLAGS", "--build-arg BASE_IMAGE=other")
    assert len(names | {Image([]).name}) == 3
    project = tomllib.loads(Image([]).files["pyproject.toml"].decode())["project"]
    assert project["entry-points"]["corepy.plugins"]["whoami"] == "corepy_plugins.whoami:Whoami"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Put only these on PATH. Each fails for the first words given, and `calls()` is their log."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("COREPY_BUILDER", raising=False)

    def install(**failing):
        for name, verb in failing.items():
            log = f'echo "$KIND_EXPERIMENTAL_PROVIDER" {name} "$@" >> {tmp_path}/calls'
            (tmp_path / name).write_text(f'#!/bin/sh\n{log}\necho working\n[ "$1" != "{verb}" ]\n')
            (tmp_path / name).chmod(0o755)
        return lambda: [line.strip() for line in (tmp_path / "calls").read_text().splitlines()]

    return install


def node(provider="", **labels):
    return {"metadata": {"labels": labels}, "spec": {"providerID": provider}, "status": {}}


@pytest.mark.parametrize(
    ("member", "command"),
    [
        (node("kind://podman/a-b/a-b-worker"), "podman kind load image-archive --name=a-b"),
        (node("k3s://k3d-my-server-server-0"), "k3d image import --cluster=my-server"),
        (node(**{"minikube.k8s.io/name": "dev"}), "minikube image load --profile=dev"),
    ],
)
def test_the_image_is_built_and_loaded(programs, member, command, capsys):
    calls = programs(docker="info", podman="image", kind="-", k3d="-", minikube="-")
    provide(image := Image([]), [node(), member])
    *_, build, save, load = calls()
    assert build.startswith(f"podman build --tag {image.name} /")
    archive = load.removeprefix(f"{command} ")
    assert save == f"podman save --output {archive} {image.name}"
    assert "  | working" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("installed", "provider", "cause"),
    [
        ({"docker": "-"}, "aws:///a/i-1", r"docker push REGISTRY/corepy:\w+\n.*--image REGISTRY"),
        ({"docker": "-"}, "kind://docker/a/b", "takes kind; put that on PATH"),
        (
            {"kind": "-"},
            "kind://docker/a/b",
            "install docker or podman or buildah, or give --image",
        ),
        ({"kind": "-", "docker": "info"}, "kind://docker/a/b", "start its engine"),
        ({"kind": "load", "docker": "-"}, "kind://docker/a/b", "kind load .* exited with 1"),
    ],
)
def test_it_says_what_is_missing(programs, installed, provider, cause):
    programs(**installed)
    with pytest.raises(CommandError, match=cause):
        provide(Image([]), [node(provider)])
