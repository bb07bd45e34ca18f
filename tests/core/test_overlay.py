"""`-overlay FILE`, by which `corepy up` adds its lines to the cluster's Corefile."""

import pytest

from corepy import parse_corefile
from corepy.plugin.overlay import lay_over


def shown(directive):
    options = "; ".join(map(shown, directive.options))
    return " ".join([directive.name, *directive.args]) + (f" {{{options}}}" if options else "")


def laid(text, overlay):
    corefile = parse_corefile("Corefile", text.replace(";", "\n"))
    lay_over(corefile, parse_corefile("overlay", overlay.replace(";", "\n")))
    return {block.keys[0]: list(map(shown, block.directives)) for block in corefile.blocks}


@pytest.mark.parametrize(
    ("has", "added", "result"),
    [
        ("log", "errors; whoami", ["errors", "whoami", "log"]),
        ("control { objects }", "control { objects }", ["control {objects}"]),
        ("control :9 { journal 5 }", "control { objects }", ["control :9 {journal 5; objects}"]),
        ("cache 30 { prefetch 1 }", "cache 5", ["cache 5 {prefetch 1}"]),
        (
            "hosts f { fallthrough }",
            "hosts { ::1 a; fallthrough }",
            ["hosts f {fallthrough; ::1 a}"],
        ),
        ("reload", "reload 2s", ["reload 2s"]),
        ("forward . ::1", "forward a ::2", ["forward a ::2", "forward . ::1"]),
        ("forward . ::1", "forward . ::1", ["forward . ::1"]),
        ("mine 1", "mine 1", ["mine 1"]),
    ],
)
def test_a_line_that_the_corefile_has_does_not_clash(has, added, result):
    assert laid(f". {{;{has};}}", f"@all {{;{added};}}") == {".": result}


def test_main_lines_keep_out_of_stub_domains_and_whole_blocks_are_added():
    text = ".:53 { any };cluster.local { kubernetes };consul { whoami }"
    overlay = "@all { errors };@main { log };corp { local };consul { nsid }"
    assert laid(text, overlay) == {
        ".:53": ["errors", "log", "any"],
        "cluster.local": ["errors", "log", "kubernetes"],
        "consul": ["errors", "nsid", "whoami"],
        "corp": ["errors", "local"],
    }


def test_a_server_keeps_its_overlay_when_the_corefile_is_edited(serve, tmp_path):
    overlay = tmp_path / "overlay"
    overlay.write_text("@main {\n hosts {\n 192.0.2.1 added.test\n }\n}\n")
    server = serve(". {\n errors\n}\n", "-overlay", overlay)
    assert server.values("added.test") == ["192.0.2.1"]
    assert server.reload(". {\n hosts {\n 192.0.2.2 own.test\n }\n}\n")
    assert server.values("added.test") + server.values("own.test") == ["192.0.2.1", "192.0.2.2"]
    overlay.write_text("@main {\n\n nonsense\n}\n")
    assert not server.reload()
    assert "overlay:3: unknown directive" in server.log
