"""Libraries that only some directives need, and that come with an extra of the package."""

import shlex
import sys
from importlib.util import find_spec

from corepy import ConfigError, Directive


def require_extra(directive: Directive, extra: str, *modules: str) -> None:
    """Refuse the directive unless these modules are installed. It does not load them."""
    if missing := [module for module in modules if not _is_installed(module)]:
        raise lacks_extra(directive, extra, f"the module {missing[0]} is not installed")


def lacks_extra(directive: Directive, extra: str, reason: str) -> ConfigError:
    # corepy-dns is not on PyPI: asked for by name, pip could fetch someone else's package.
    command = f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'"
    cause = f"this needs corepy's {extra} extra, for {reason}"
    return directive.error(cause, f"in a clone of corepy, run: {command}")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
