"""python FILE...: load plugins from .py files, for use in this server block."""

import itertools
import linecache
import os
import re
import sys
import tokenize
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from corepy import ConfigError, Directive, Plugin, find_files

_DIRECTIVE_NAME = re.compile(r'[^\s{}"#]+')
_runs = itertools.count(1)
_unpublished: dict[str, "Script"] = {}
"""The latest run of each file, until it serves. No plugin hears that its reload was given up."""


class Script:
    """One run of one file. It is compiled from its text, so no bytecode is read or written."""

    def __init__(self, path: Path, text: str) -> None:
        self.file, self._text = str(path), text
        if abandoned := _unpublished.get(self.file):
            abandoned.withdraw()
        _unpublished[self.file] = self
        # A name for each run, for the old plugin may go on running beside this one.
        stem = re.sub(r"\W", "_", path.stem)
        self._module = module = ModuleType(f"corepy_file_{stem}_{next(_runs)}")
        module.__file__ = self.file
        sys.modules[module.__name__] = module  # where dataclasses, typing and pickle look
        try:
            exec(compile(text, self.file, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            self.withdraw()
            raise self._blame(error) from None
        self.classes = [
            value
            for value in {id(value): value for value in vars(module).values()}.values()
            if isinstance(value, type)
            and issubclass(value, Plugin)
            and value.__module__ == module.__name__
        ]

    def _blame(self, error: BaseException) -> ConfigError:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self.file]
        cause, fix = f"{type(error).__name__}: {error}".removesuffix(": "), ""
        if isinstance(error, SyntaxError) and not lines:
            lines, cause = [error.lineno or 1], f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, ModuleNotFoundError):
            fix = "install it beside corepy, or put its folder on PYTHONPATH"
        return ConfigError(self.file, lines[-1] if lines else 1, cause[:1000], fix)

    def error(self, plugin: type[Plugin], cause: str, fix: str) -> ConfigError:
        """An error at the line where this class begins."""
        start = re.search(rf"^[ \t]*class +{re.escape(plugin.__name__)}\b", self._text, re.M)
        line = self._text.count("\n", 0, start.start()) + 1 if start else 1
        return ConfigError(self.file, line, f"{plugin.__name__} {cause}", fix)

    def publish(self) -> None:
        """Let tracebacks quote the text that runs, whatever becomes of the file."""
        lines = [line + "\n" for line in self._text.split("\n")]
        linecache.cache[self.file] = len(self._text), None, lines, self.file
        self._settle()

    def withdraw(self) -> None:
        sys.modules.pop(self._module.__name__, None)
        self._settle()

    def _settle(self) -> None:
        if _unpublished.get(self.file) is self:
            del _unpublished[self.file]


class _Unchecked(Plugin):
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        unread = list(directive.occurrences)
        while unread:
            unread += unread.pop().options


class Python(Plugin):
    name = "python"
    early = True
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        self.scripts: dict[Path, Script] = {}
        self._defined_in: dict[str, Script] = {}
        self._lacks_files = False
        folder = self.block.configuration.path.parent
        for use in directive.occurrences:
            for pattern in use.expect(1, None, "FILE..."):
                self.block.watch(pattern, folder)
                paths = find_files(pattern, folder)
                if not paths:
                    self.block.warn(use, f"no file matches {folder / pattern}")
                    self._lacks_files = True
                for path in paths:
                    self._load(use, path, named=path == folder / pattern)
        used = {other.name for other in self.block.source.directives}
        if self._defined_in and used.isdisjoint(self._defined_in):
            names = ", ".join(self._defined_in)
            self.block.warn(directive, f"this block uses none of the plugins it loads ({names})")
        if self._lacks_files and self.block.checking:
            self._excuse_unknown_directives()

    def _excuse_unknown_directives(self) -> None:
        """A check far from the server cannot tell what the missing files define."""
        for other in self.block.source.directives:
            if other.name not in self.block.classes:
                self.block.warn(other, "not checked; one of the missing files must define it")
                stand_in = type(other.name, (_Unchecked,), {"name": other.name})
                self.block.add_plugin(stand_in, "a missing file")

    def _load(self, use: Directive, path: Path, named: bool) -> None:
        key = Path(os.path.normpath(path.absolute()))
        if key in self.scripts:
            return
        others = (p.scripts for p in self.block.configuration.plugins if isinstance(p, Python))
        script = next((scripts[key] for scripts in others if key in scripts), None)
        if script is None:
            if (text := self._read(use, path)) is None:
                self._lacks_files = True
                return
            script = Script(path, text)
        self.scripts[key] = script
        plugins = [plugin for plugin in script.classes if hasattr(plugin, "name")]
        for plugin in plugins:
            self._add(use, plugin, script)
        if script.classes and not plugins:
            raise script.error(script.classes[-1], "has no name", 'add name = "DIRECTIVE" to it')
        if not plugins and named:
            fix = "write a class that extends corepy.Plugin"
            raise ConfigError(script.file, 1, "there is no plugin in this file", fix)

    def _read(self, use: Directive, path: Path) -> str | None:
        text = self.block.read_file(use, path)
        if text and "\ufffd" in text:  # not UTF-8, but it may declare its encoding
            with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(path) as file:
                return file.read()
        return text

    def _add(self, use: Directive, plugin: type[Plugin], script: Script) -> None:
        name = plugin.name
        if not isinstance(name, str) or not _DIRECTIVE_NAME.fullmatch(name):
            raise script.error(plugin, f"has the name {name!r}", "make it one word")
        if name in ("import", self.name):
            raise script.error(plugin, f"has the reserved name {name!r}", "choose another")
        if earlier := self._defined_in.get(name):
            cause = f"has the name {name!r}, as has a plugin in {earlier.file}"
            raise script.error(plugin, cause, "give each a name of its own")
        if replaced := self.block.origins.get(name):
            self.block.warn(use, f"{script.file} replaces the plugin {name} ({replaced})")
        self._defined_in[name] = script
        self.block.add_plugin(plugin, script.file)

    def activate(self) -> None:
        for script in self.scripts.values():
            script.publish()

    async def stop(self) -> None:
        for script in self.scripts.values():
            script.withdraw()
