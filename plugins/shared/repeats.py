"""Repeats of a directive that takes effect once, as when an imported file repeats one.

CoreDNS starts with them. A plugin that reads its directive through here is `repeatable`.
"""

from corepy import Directive, Plugin


def first_use(plugin: Plugin) -> Directive:
    first, *later = plugin.directive.occurrences
    for use in later:
        if use.options or use.args != first.args:
            plugin.block.warn(use, f"only the one at {first.file}:{first.line} has an effect")
    return first


def last_use(plugin: Plugin) -> Directive:
    *earlier, last = plugin.directive.occurrences
    for use in earlier:
        if use.args and use.args != last.args:
            plugin.block.warn(use, f"its arguments give way to those at {last.file}:{last.line}")
    return last


def merged_uses(plugin: Plugin) -> Directive:
    """The last use, with the options of all."""
    last = last_use(plugin)
    options = [option for use in plugin.directive.occurrences for option in use.options]
    return Directive(last.name, last.args, options, last.file, last.line)
