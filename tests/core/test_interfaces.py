"""One plugin finds another by what it offers."""

from typing import Protocol, runtime_checkable

import pytest

from corepy import ConfigError, Plugin, load_configuration, provides


class Greets(Protocol):
    def greet(self): ...


class GreetsAndWaves(Greets, Protocol):
    def wave(self): ...


@runtime_checkable
class AnyGreeter(Protocol):
    def greet(self): ...


class ByChance(Plugin):
    name = "by_chance"

    def greet(self): ...


@provides(GreetsAndWaves)
class Declared(ByChance):
    name = "declared"

    def wave(self): ...


class Heir(Declared):
    name = "heir"


def test_a_plugin_is_required_by_name_and_protocol():
    text = "a. {\n by_chance\n declared\n}"
    [block] = load_configuration("Corefile", text, plugins=[ByChance, Declared]).blocks
    assert block.require("declared", Greets) is block.plugins[1]
    with pytest.raises(ConfigError, match="Corefile:2: by_chance: it does not provide Greets"):
        block.require("by_chance", Greets)
    with pytest.raises(ConfigError, match=r"Corefile:1: .* needs the heir plugin; add"):
        block.require("heir", Greets)


def test_a_protocol_is_declared_unless_it_is_runtime_checkable():
    text = "a. {\n by_chance\n declared\n}\nb. {\n heir\n}\nc. {\n whoami\n}"
    configuration = load_configuration("Corefile", text, plugins=[ByChance, Declared, Heir])
    by_chance, declared, heir, _ = configuration.plugins
    assert [block.find(Greets) for block in configuration.blocks] == [declared, heir, None]
    assert configuration.find_all(GreetsAndWaves) == [declared, heir]
    assert configuration.find_all(AnyGreeter) == [by_chance, declared, heir]
    assert configuration.find_all(Declared) == [declared, heir]
