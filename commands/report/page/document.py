"""The page as one document, which needs nothing else and may load nothing else."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from string import Template

from ... import terminal
from ..findings import Section

_MODULES = ("dom.js", "failures.js", "map.js", "lookups.js", "page.js")


def saved_page(data: Section) -> str:
    # Without a `<`, no text can end the element that holds it.
    text = json.dumps(terminal.without_secrets(data), separators=(",", ":"))
    return _document(text.replace("<", "\\u003c"), _MODULES, "'none'", "")


def live_page() -> str:
    return _document("null", (*_MODULES, "controls.js"), "'self'", _read("controls.html"))


def _document(data: str, modules: tuple[str, ...], may_connect_to: str, controls: str) -> str:
    """The modules are joined into one, so their top-level names must differ."""
    script = re.sub(r"(?m)^import .*\n", "", "".join(map(_read, modules)))
    style = _read("page.css")
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"img-src data:; connect-src {may_connect_to}; base-uri 'none'; form-action 'none'"
    )
    parts = {"policy": policy, "style": style, "script": script, "controls": controls}
    return Template(_read("page.html")).substitute(parts, data=data)


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("ascii")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
