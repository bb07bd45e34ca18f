"""A Corefile to blocks of plugins. Nothing is opened or started here."""

import inspect
from asyncio import CancelledError
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError, nearest, suggest
from ..corefile.leniency import argument_warnings
from ..corefile.parser import Corefile, parsing_corefile
from ..corefile.watching import Sources
from ..corefile.zones import Zones
from ..report.logs import plugin_logger
from ..steps import Steps, run_at_once
from .addresses import check_addresses
from .base import Block, Configuration, Host, Plugin, check_method
from .order import COREDNS_ORDER, RETIRED, OrderError, in_running_order
from .registry import BUILT_IN, installed_plugins, load_installed, origin_of
from .tracebacks import raised_at, summary

_HOOKS = [name for name, member in vars(Plugin).items() if inspect.isfunction(member)]


def load_configuration(
    path: str | Path,
    text: str | None = None,
    *,
    port: int = 53,
    checking: bool = False,
    plugins: Iterable[type[Plugin]] = (),
    host: Host | None = None,
) -> Configuration:
    """Read a Corefile, or `text` in its place. `plugins` are usable in every block."""
    host = host or Host()
    return run_at_once(
        loading(path, text, port=port, checking=checking, plugins=plugins, host=host)
    )


def loading(
    path: str | Path,
    text: str | None,
    *,
    port: int = 53,
    checking: bool = False,
    plugins: Iterable[type[Plugin]] = (),
    host: Host,
) -> Steps[Configuration]:
    """`load_configuration` in steps, for a server that answers queries meanwhile."""
    host.sources = Sources()
    corefile = yield from parsing_corefile(path, text, checking=checking, sources=host.sources)
    return (yield from building(corefile, path, port, host, checking, plugins))


def build_configuration(
    corefile: Corefile,
    path: str | Path,
    *,
    port: int = 53,
    checking: bool = False,
    plugins: Iterable[type[Plugin]] = (),
    host: Host | None = None,
) -> Configuration:
    """Make the plugins of a Corefile that is already parsed, and perhaps edited."""
    return run_at_once(building(corefile, path, port, host or Host(), checking, plugins))


def building(
    corefile: Corefile,
    path: str | Path,
    port: int,
    host: Host,
    checking: bool = False,
    plugins: Iterable[type[Plugin]] = (),
) -> Steps[Configuration]:
    host.sources = corefile.sources
    if not corefile.blocks:
        empty = ConfigError(str(path), 1, "there is no server block", "add one, as in .:53 { ... }")
        if host.configuration and host.configuration.blocks:
            raise empty  # at a reload, it is more likely a file that is being written
        corefile.warnings.append(str(empty))
    for error in corefile.unfinished:
        # A reload may have met a file that is being written. One that always ended so still may.
        if host.configuration and (error.file, error.cause) not in host.configuration.unfinished:
            raise error
    configuration = Configuration(Path(path), host, checking, corefile.sources, corefile.warnings)
    host.configurations.add(configuration)
    configuration.unfinished = {(error.file, error.cause) for error in corefile.unfinished}
    extra = list(plugins)
    for source in corefile.blocks:
        block = Block(source, configuration, port)
        for given in extra:
            block.add_plugin(given, given.__module__)
        configuration.blocks.append(block)
        _fill(block)
        yield
    with configuration.indexed():
        for plugin in configuration.plugins:
            with blaming(plugin.directive, type(plugin)):
                plugin.link()
            yield
    check_addresses(configuration.blocks)
    return configuration


@contextmanager
def blaming(directive: Directive, plugin: type[Plugin] | None = None) -> Iterator[None]:
    """Turn whatever a plugin raises into an error at its directive."""
    try:
        yield
    except (ConfigError, KeyboardInterrupt, CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        code = getattr(plugin and plugin.__init__, "__code__", None)
        place = raised_at(error, code.co_filename if code else None)
        raise directive.error(summary(error) + (f" (at {place})" if place else "")) from error


def _fill(block: Block) -> None:
    uses: dict[str, list[Directive]] = {}
    for directive in block.source.directives:
        uses.setdefault(directive.name, []).append(directive)
    for name, directives in uses.items():
        if name in installed_plugins() and name not in block.classes:
            with blaming(directives[0]):
                block.add_plugin(load_installed(name), origin_of(installed_plugins()[name]))
    early = [block.classes[name] for name in uses if name in block.classes]
    made = {cls.name: _make(cls, uses[cls.name], block) for cls in early if cls.early}
    for name, directives in uses.items():
        if name not in block.classes:
            raise _unknown(directives[0], block)
    for cls in _ordered(block, uses):
        block.plugins.append(made.get(cls.name) or _make(cls, uses[cls.name], block))


def _ordered(block: Block, uses: dict[str, list[Directive]]) -> list[type[Plugin]]:
    known = dict(block.classes)
    while True:
        try:
            return in_running_order((block.classes[name] for name in uses), known)
        except OrderError as error:
            directive = uses.get(error.name, block.source.directives)[0]
            if error.unknown not in installed_plugins():
                names = [*known, *installed_plugins()]
                fix = suggest(error.unknown, names) if error.unknown else ""
                raise directive.error(str(error), fix) from None
            # A neighbour that this block does not use still has a place.
            with blaming(directive):
                known[error.unknown] = load_installed(error.unknown)


def _make(cls: type[Plugin], directives: list[Directive], block: Block) -> Plugin:
    first = directives[0]
    if len(directives) > 1 and not cls.repeatable:
        cause = f"it is already used in this block, at {first.file}:{first.line}"
        raise directives[1].error(cause, "merge the two")
    first.occurrences = directives
    if block.origins[cls.name] == BUILT_IN:
        for place, warning in [x for use in directives for x in argument_warnings(use)]:
            block.warn(place, warning)
    if block.origins[cls.name] != BUILT_IN:
        for name in _HOOKS:
            check_method(cls, first, name, getattr(Plugin, name))
    with blaming(first, cls):
        plugin = cls.__new__(cls)
        plugin.block, plugin.directive, plugin.log = block, first, plugin_logger(cls.name)
        cls.__init__(plugin, first)
        if plugin.zones is not None and not isinstance(plugin.zones, Zones):
            plugin.zones = Zones(plugin.zones)
    _check_shape(plugin, first, block)
    for directive in directives:
        directive.refuse_unread_options()
    return plugin


def _check_shape(plugin: Plugin, directive: Directive, block: Block) -> None:
    cls = type(plugin)
    given = {"name": cls.name, "block": block, "directive": directive}
    lost = [name for name, value in given.items() if getattr(plugin, name) is not value]
    lost += [name for name in _HOOKS if not callable(getattr(plugin, name))]
    if lost:
        cause = f"{cls.__name__} replaces self.{lost[0]}, which corepy needs"
        raise directive.error(cause, "give your attribute another name")


def _unknown(directive: Directive, block: Block) -> ConfigError:
    name = directive.name
    if name in RETIRED:
        cause, fix = f"CoreDNS has retired the {name!r} plugin", RETIRED[name]
    elif name in COREDNS_ORDER:
        cause = f"{name!r} is a CoreDNS plugin that corepy does not support"
        fix = "remove it, or load a plugin of that name with python FILE"
    else:
        cause, fix = f"unknown directive {name!r}", "corepy -plugins lists them all"
        if match := nearest(name, [*installed_plugins(), *block.classes, "import"]):
            fix = f"did you mean {match!r}?"
        elif any(char in name for char in ".:"):
            fix = "if it starts a server block, a } is missing above it"
    return ConfigError(directive.file, directive.line, cause, fix)
