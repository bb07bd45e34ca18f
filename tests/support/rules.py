"""A block of directives in front of the scripted backend: to ask, or to check."""

import pytest

from corepy import ConfigError, load_configuration
from corepy.testing import Harness
from tests.support.backend import Backend


def _corefile(directives):
    return f". {{\n{directives}\nbackend\n}}\n"


def serving(directives, *plugins):
    return Harness(_corefile(directives), Backend, *plugins)


def warnings_of(directives):
    """The first of the directives is on line 2."""
    text = _corefile(directives)
    return load_configuration("Corefile", text, checking=True, plugins=[Backend]).warnings


def refusal_of(directives):
    with pytest.raises(ConfigError) as caught:
        warnings_of(directives)
    assert caught.value.__cause__ is None, "an exception was not foreseen"
    return str(caught.value)
