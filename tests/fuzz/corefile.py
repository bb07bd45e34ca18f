"""Any text is a configuration or a ConfigError that was raised on purpose.

Run it in an empty folder. Input that could run code or name a file elsewhere is skipped.
"""

import re
from pathlib import Path
from unittest import mock

from corepy import ConfigError, decode_text, load_configuration, parse_corefile
from corepy.corefile.lexer import tokenize
from corepy.plugin.registry import installed_plugins, load_installed
from corepy_plugins.shared import search_domains

_LEAVES_FOLDER = re.compile(r"\A(python|import)\Z|\A[/~]|\.\.(/|\Z)|:///")
_ROOT = Path(__file__).parents[2]

# Loaded now, so that the fuzzer instruments them.
for _name in installed_plugins():
    load_installed(_name)


def _confined(text):
    text = re.sub(r"(?m)^\s*(python|import) .*", "", text.replace("/etc/resolv.conf", "10.0.0.1"))
    return re.sub(r"hosts \{", "hosts hosts {", text).replace(" /", " ").encode()


_PAGES = "".join(page.read_text() for page in sorted(_ROOT.glob("docs/**/*.md")))
SEEDS = [
    *(_confined(path.read_text()) for path in sorted(_ROOT.glob("tests/lab/scenarios/*/Corefile"))),
    *map(_confined, re.findall(r"(?s)```corefile\n(.*?)```", _PAGES)),
]


def _stays_in_folder(text):
    if any(_LEAVES_FOLDER.search(token.text) for token in tokenize(text, "Corefile")):
        return False
    blocks = parse_corefile("Corefile", text).blocks
    # Without a file, hosts reads /etc/hosts.
    return all(any(use.args[:1]) for b in blocks for use in b.directives if use.name == "hosts")


def check(data):
    try:
        text = decode_text(data, "Corefile")
        if _stays_in_folder(text.removeprefix("\ufeff")):
            with mock.patch.object(search_domains, "RESOLV_CONF", Path("resolv.conf")):
                load_configuration("Corefile", text, checking=True)
    except ConfigError as error:
        if error.__cause__:
            raise error.__cause__ from None
