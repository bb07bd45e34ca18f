"""Building a Corefile's plugins so that asking them sends nothing and runs no code of its own.

Each plugin class says in `in_diagnosis` whether it may run. One that may not gets a stand-in.
"""

import os
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from corepy import (
    COREDNS_ORDER,
    ConfigError,
    Configuration,
    Directive,
    Handler,
    Plugin,
    Request,
    Response,
    ServerBlock,
    build_configuration,
    file_stamp,
)
from corepy.plugin.registry import load_installed
from corepy_plugins.kubernetes.offline import OfflineKubernetes
from corepy_plugins.shared.outside import leave

from .corefile import Setup

# CoreDNS has these and corepy does not, so there is no class to ask. None of them answers.
_NEVER_ANSWER = ("geoip", "https3", "on", "shed", "sign", "trace")
_NO_FILE = "/nonexistent/corepy"


class NotRun(Plugin):
    """Holds a plugin's place in the chain."""

    repeatable = True
    made: Any = None
    """The plugin itself, if it could be made."""

    def __init__(self, directive: Directive) -> None:
        pass

    def upstream_of(self, name: str) -> str | None:
        upstream: str | None = self.made.diagnosis_upstream(name) if self.forwards else None
        return upstream

    @property
    def forwards(self) -> bool:
        return hasattr(self.made, "diagnosis_upstream")

    async def serve(self, request: Request, next: Handler) -> Response:
        if self.upstream_of(request.name):
            return leave(request) or request.fail()
        return await next(request)


class Chain:
    """Raises ConfigError."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        names = {x.name for block in setup.corefile.blocks for x in block.directives}
        self._classes = {name: _class_of(name) for name in names}
        self._modes = {name: _mode(name, cls) for name, cls in self._classes.items()}
        self.lacking: dict[tuple[str, int, str], str] = {}
        """By the place and name of a directive: the data file that is not here."""
        self.configuration = self._build()
        self.backends = [x for x in self.configuration.plugins if isinstance(x, OfflineKubernetes)]
        served = (x for block in self.configuration.blocks for x, _ in block.served())
        self.listening = sorted({(x.host, x.port) for x in served})
        """An empty host is every address."""
        for block in self.configuration.blocks:
            block.addresses = []  # A pod's query may come to any of them.
            block.plugins = [self._unless_remote(plugin) for plugin in block.plugins]

    def gap(self, plugin: Plugin) -> tuple[Directive, str] | None:
        """Why the real plugin may answer what this one does not."""
        if isinstance(plugin, NotRun) and not plugin.forwards:
            return plugin.directive, f"{plugin.name} was not run"
        for use in plugin.directive.occurrences:
            if path := self.lacking.get((use.file, use.line, use.name)):
                return use, f"{plugin.name} reads {self.setup.shown(path)}, which is not here"
        return None

    def _build(self) -> Configuration:
        while True:
            corefile = self.setup.corefile
            blocks = [self._reduced(block) for block in _for_pods(corefile.blocks)]
            unknown = [name for name, mode in self._modes.items() if mode == "unknown"]
            plugins: list[type[Plugin]] = [OfflineKubernetes]
            plugins += [_stand_in(name, self._classes[name]) for name in unknown]
            copy = replace(corefile, blocks=blocks, warnings=[])
            try:
                return build_configuration(copy, self.setup.path, checking=True, plugins=plugins)
            except ConfigError as error:
                # What it needs to reach its server, such as an extra or a key, need not be here.
                if (name := self._remote_at(error)) is None:
                    raise
                self._modes[name] = "unknown"

    def _reduced(self, block: ServerBlock) -> ServerBlock:
        block = deepcopy(block)
        kept = [x for x in block.directives if self._modes[x.name] != "skip"]
        block.directives = [self._runnable(block, directive) for directive in kept]
        return block

    def _runnable(self, block: ServerBlock, directive: Directive) -> Directive:
        cls = self._classes[directive.name]
        if cls is None or self._modes[directive.name] == "unknown":
            return Directive(directive.name, file=directive.file, line=directive.line)
        default = cls.data_file_argument
        name = "" if default is None else directive.text(0, default)
        if name:
            path = self._data_file(block, name)
            if directive.args and not path:
                self.lacking[directive.file, directive.line, directive.name] = name
            if self.setup.scratch or not path:  # It is read once the pod's folder has been left.
                directive.args[:1] = [path or _NO_FILE]
        return directive

    def _data_file(self, block: ServerBlock, name: str) -> str | None:
        root = next((x.args[0] for x in block.directives if x.name == "root" and x.args), "")
        path, scratch = Path(os.path.realpath(Path(root, name))), self.setup.scratch
        here = (scratch is None or path.is_relative_to(scratch)) and file_stamp(path) is not None
        return str(path) if here else None

    def _remote_at(self, error: ConfigError) -> str | None:
        for x in (x for block in self.setup.corefile.blocks for x in block.directives):
            holds = x.file == error.file and x.line <= error.line <= x.last_line
            if holds and self._modes[x.name] == "remote":
                return x.name
        return None

    def _unless_remote(self, plugin: Plugin) -> Plugin:
        if self._modes.get(plugin.name) != "remote":
            return plugin
        stand_in = _stand_in(plugin.name, type(plugin))(plugin.directive)
        stand_in.block, stand_in.directive = plugin.block, plugin.directive
        stand_in.log, stand_in.zones, stand_in.made = plugin.log, plugin.zones, plugin
        return stand_in


def _for_pods(blocks: list[ServerBlock]) -> list[ServerBlock]:
    """Those of plain DNS, which pods use. Without any, the first block stands for it."""
    plain = [
        replace(block, keys=keys)
        for block in blocks
        if (keys := [x for x in block.keys if "://" not in x or x.startswith("dns://")])
    ]
    return plain or [replace(x, keys=[x.keys[0].partition("://")[2]]) for x in blocks[:1]]


def _class_of(name: str) -> type[Plugin] | None:
    with suppress(Exception):  # It is not installed, or its package is broken.
        return load_installed(name)
    return None


def _mode(name: str, cls: type[Plugin] | None) -> str:
    if cls is None:
        return "skip" if name in _NEVER_ANSWER else "unknown"
    mode = vars(cls).get("in_diagnosis")  # A subclass may do what its base class would not.
    if mode in ("run", "skip", "remote"):
        return str(mode)
    return "skip" if cls.serve is Plugin.serve and not cls.early else "unknown"


def _stand_in(name: str, cls: type[Plugin] | None) -> type[NotRun]:
    """It takes the plugin's place in the chain, or the front if that is not known."""
    place: dict[str, object] = {"backend": bool(cls and cls.backend)}
    place |= {x: y for x in ("before", "after") if (y := getattr(cls, x, None)) in COREDNS_ORDER}
    return type(name, (NotRun,), {"name": name, **place})
