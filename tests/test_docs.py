"""The docs' Corefiles are valid, their links lead somewhere, and every plugin has a page."""

import re
from pathlib import Path
from textwrap import dedent

import pytest

from corepy import load_configuration
from corepy.plugin.registry import BUILT_IN, installed_plugins, origin_of

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page
    for pattern in ("*.md", "docs/**/*.md", "tests/**/README.md")
    for page in sorted(ROOT.glob(pattern))
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def corefiles():
    for name, page in PAGES.items():
        text = page.read_text()
        for fence in FENCE.finditer(text):
            if fence[1] == "corefile":
                line = text.count("\n", 0, fence.start()) + 1
                yield pytest.param(dedent(fence[2]), id=f"{name}:{line}")


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("corefile", list(corefiles()))
def test_check_accepts_the_corefile(corefile, tmp_path, monkeypatch):
    # Other files that an example names are the reader's own: a check only warns of them.
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert load_configuration("Corefile", corefile, checking=True).blocks


@pytest.mark.parametrize("name", PAGES)
def test_relative_links_lead_somewhere(name):
    page, broken = PAGES[name], []
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(f"{path}#{anchor}".rstrip("#"))
    assert broken == []


def test_every_built_in_plugin_has_a_page_in_the_index():
    built_in = {name for name, entry in installed_plugins().items() if origin_of(entry) == BUILT_IN}
    folder = ROOT / "docs/plugins"
    assert {page.stem for page in folder.glob("*.md")} - {"README"} == built_in
    assert (
        set(re.findall(r"^\| \[(\w+)\]\(\1\.md\)", prose(folder / "README.md"), re.MULTILINE))
        == built_in
    )
