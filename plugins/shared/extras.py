"""Libraries that only some directives need, and that come with an extra of the package."""

import os
import shlex
import sys
from importlib.util import find_spec

from corepy import ConfigError, Directive

from .selftest import VARIABLE

asked: set[str] = set()
"""The extras that directives have needed in this process. `corepy up` ships those."""


def require_extra(directive: Directive, extra: str, *modules: str) -> None:
    """Refuse the directive unless these modules are installed. It does not load them."""
    asked.add(extra)
    if missing := [module for module in modules if not _is_installed(module)]:
        raise lacks_extra(directive, extra, f"the module {missing[0]} is not installed")


def lacks_extra(directive: Directive, extra: str, reason: str) -> ConfigError:
    # corepy-dns is not on PyPI: asked for by name, pip could fetch someone else's package.
    command = f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'"
    cause = f"this needs corepy's {extra} extra, for {reason}"
    in_pod = VARIABLE in os.environ
    fix = "run corepy up again" if in_pod else f"in a clone of corepy, run: {command}"
    return directive.error(cause, fix)


def is_lacking(message: str) -> bool:
    """Whether this is the text of an error from `lacks_extra`."""
    return any(f"needs corepy's {extra} extra" in message for extra in asked)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
