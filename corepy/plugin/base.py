"""A plugin and what holds it: its block, their configuration, and the running server.

The four refer to each other, so they share a file.
"""

import asyncio
import glob
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, cast, overload
from weakref import WeakSet

from ..corefile.directive import Directive
from ..corefile.errors import ConfigError
from ..corefile.files import read_text
from ..corefile.parser import ServerBlock
from ..corefile.watching import Sources
from ..corefile.zones import Zones
from ..wire.response import Response
from .request import Request
from .resources import SharedResources
from .tasks import BackgroundTasks
from .transport import PLAIN, Address, ProxyHeaders, Timeouts, read_keys

T = TypeVar("T")
P = TypeVar("P", bound="Plugin")
Handler = Callable[[Request], Awaitable[Response]]
"""The rest of the chain."""
Interface = Callable[..., T]
"""A Protocol or a class. mypy takes no Protocol for a `type[T]`."""


class Plugin:
    """One instance serves one server block. Everything but `name` is optional."""

    name: ClassVar[str]
    """The directive."""
    backend: ClassVar[bool] = False
    """Stand behind `cache`, just before `hosts`, not between `acl` and `cache`."""
    before: ClassVar[str | None] = None
    after: ClassVar[str | None] = None
    """Or stand next to the plugin of this name."""
    repeatable: ClassVar[bool] = False
    """The directive may be used several times in a block: see `Directive.occurrences`."""
    early: ClassVar[bool] = False
    """Is made before the block's other directives are looked up, so it can add plugins."""
    sees_unrouted: ClassVar[bool] = False
    """One instance also observes the queries that no block takes. Their zone is empty."""
    changes_question: ClassVar[bool] = False
    """May pass on another name or type than it got, as `rewrite` does."""
    sees_changed_question: ClassVar[bool] = False
    """`serve` is called again behind the last such plugin, if the question has changed."""
    sees_dns_updates: ClassVar[bool] = False
    """`serve` and `observe` also get UPDATE messages, in a block that `takes_dns_updates`."""
    in_diagnosis: ClassVar[Literal["run", "skip", "remote", "unknown"]] = "unknown"
    """What `corepy explain` does with it. A subclass must say so again.

    run: it is started and asked, with `block.checking` true, and then sends and writes nothing.
    skip: it never decides whether a name resolves. remote: it is made but never started, and may
    answer the names in its `zones`. unknown: it is not made, and may answer any name.
    """
    data_file_argument: ClassVar[str | None] = None
    """Its first argument names a data file, and this is the default. `explain` may lack it."""

    zones: Sequence[str] | None = None
    """Queries outside these zones skip the plugin."""
    replayable: bool = False
    """The same query bytes get the same treatment, until what they `depend_on` changes."""

    _interfaces: ClassVar[frozenset[object]] = frozenset()

    # These are set before __init__ runs.
    block: "Block"
    directive: Directive
    log: logging.Logger

    def __init__(self, directive: Directive) -> None:
        """Read the directive. Open nothing, for `corepy check` runs this too."""
        directive.expect(0)

    def link(self) -> None:
        """All plugins of all blocks exist now. Find those that this one needs."""

    async def start(self) -> None:
        """Open sockets and start tasks. An exception aborts the start or the reload."""

    async def warm_up(self) -> None:
        """Wait, for a bounded time, for what queries need. All plugins do this at once."""

    def activate(self) -> None:
        """Queries come to this instance from now on. This must not fail."""

    def serve(self, request: Request, next: Handler) -> Awaitable[Response]:
        """An `async def` that answers or passes on. Without it there is no place in the chain."""
        return next(request)

    def observe(self, request: Request, response: Response, sent: bytes) -> None:
        """See each query of the block with its final reply. It is too late to change it."""

    def ready(self) -> bool:
        """Whether the `ready` plugin may report this one as ready."""
        return True

    async def drain(self) -> None:
        """The process is about to exit, and still answers until this returns."""

    async def stop(self) -> None:
        """Close what `start` opened. It also runs if `start` raised."""


def provides(interface: Interface[T]) -> Callable[[type[T]], type[T]]:
    """Declare that a plugin class offers a Protocol: mypy checks it, and `find` finds it.

    To offer several, name one Protocol that extends them all.
    """

    def declare(plugin: Any) -> Any:
        plugin._interfaces |= set(cast(type, interface).__mro__)
        return plugin

    return declare


def _offering(interface: Interface[T], plugins: Iterable[Plugin]) -> list[T]:
    try:
        isinstance(None, kind := cast(type, interface))
    except TypeError:  # from a Protocol that is not runtime_checkable
        found = [p for p in plugins if interface in p._interfaces]
    else:
        found = [p for p in plugins if interface in p._interfaces or isinstance(p, kind)]
    undeclared = {type(p): p for p in reversed(found) if interface not in p._interfaces}
    for name, member in vars(interface).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            for cls, plugin in undeclared.items():
                check_method(cls, plugin.directive, name, member)
    return cast(list[T], found)


def check_method(
    cls: type[Plugin], directive: Directive, name: str, model: Callable[..., Any]
) -> None:
    """Refuse a method that would fail, or never run, when it is called as `model` would be."""
    method = inspect.getattr_static(cls, name, None)
    if not inspect.isfunction(method) or method is model:
        return
    arguments = list(inspect.signature(model).parameters)
    is_async, must_be = inspect.iscoroutinefunction(method), inspect.iscoroutinefunction(model)
    gives_nothing = name == "serve" or model.__annotations__.get("return") in (None, bool)
    try:
        inspect.signature(method, follow_wrapped=False).bind(*arguments)
    except TypeError:
        fault = "takes other arguments"
    else:
        if inspect.isasyncgenfunction(method) or (
            gives_nothing and inspect.isgeneratorfunction(method)
        ):
            fault = "has a yield, so it would never run"
        elif is_async != must_be and name != "serve":
            fault = "is not async" if must_be else "is async, and nothing would await it"
        else:
            return
    code = inspect.unwrap(method).__code__
    cause = f"{cls.__name__}.{name} {fault} (at {code.co_filename}:{code.co_firstlineno})"
    keyword = "async def" if must_be or name == "serve" else "def"
    raise directive.error(cause, f"write {keyword} {name}({', '.join(arguments)})")


def overrides(plugin: Plugin, method: str) -> bool:
    """Whether the plugin has this method of its own, on its class or on the instance."""
    return getattr(getattr(plugin, method), "__func__", None) is not getattr(Plugin, method)


class Block(BackgroundTasks):
    """A server block, as its plugins see it: `self.block`."""

    def __init__(self, source: ServerBlock, configuration: "Configuration", port: int) -> None:
        super().__init__()
        self.source, self.configuration = source, configuration
        keys = read_keys(source, port)
        self.keys = [(zone, port) for _, zone, port in keys]
        """Pairs of zone and port."""
        self.schemes = [scheme for scheme, _, _ in keys]
        """For each key, "dns" or another transport's scheme, such as "tls"."""
        self.zones = Zones(zone for zone, _ in self.keys)
        self.plugins: list[Plugin] = []
        """In running order."""
        self.classes: dict[str, type[Plugin]] = {}
        self.origins: dict[str, str] = {}
        """Where each plugin comes from: a package, a file, or "built in"."""

        # A plugin's __init__ may change these.
        self.root = configuration.host.folder
        """The folder that data files are relative to."""
        self.addresses: list[str] = []
        """IP addresses to listen on. None means all."""
        self.view = ""
        self.filter: Callable[[Request], bool] | None = None
        """If it says no, the query goes to the next block for its zone."""
        self.prepare: Callable[[Request], None] | None = None
        """Runs before the filter and the chain, to publish metadata."""
        self.timeouts = Timeouts()
        self.socket_count = 0
        """If set, so many sockets share each address."""
        self.proxy_headers: ProxyHeaders | None = None
        self.any_class = False
        """Let in queries of classes other than IN."""
        self.takes_dns_updates = False
        """Let in UPDATE messages (RFC 2136), for the plugins with `sees_dns_updates`."""

    @property
    def host(self) -> "Host":
        return self.configuration.host

    @property
    def checking(self) -> bool:
        """True if the Corefile is only being checked, perhaps far from where it will run."""
        return self.configuration.checking

    def served(self) -> list[tuple[Address, str]]:
        """Each address that the block listens on, with each of its zones there."""
        schemes = chain(self.schemes, repeat(PLAIN))  # a plugin may have added keys
        pairs = (
            (Address(scheme, host, port), zone)
            for (zone, port), scheme in zip(self.keys, schemes, strict=False)
            for host in self.addresses or [""]
        )
        return list(dict.fromkeys(pairs))

    @overload
    def plugin(self, which: str) -> Plugin | None: ...
    @overload
    def plugin(self, which: type[P]) -> P | None: ...
    def plugin(self, which: str | type[Plugin]) -> Plugin | None:
        """Another plugin of this block, by name or class, or None. Ask from `link` on."""
        name = which if isinstance(which, str) else which.name
        return next((plugin for plugin in self.plugins if plugin.name == name), None)

    def require(self, name: str, interface: Interface[T]) -> T:
        """The block's plugin of this name, as a Protocol that it provides. Raises ConfigError."""
        plugin = self.plugin(name)
        if found := _offering(interface, [plugin] if plugin else []):
            return found[0]
        if plugin:
            raise plugin.directive.error(f"it does not provide {interface.__name__}")
        cause = f"a plugin of this block needs the {name} plugin"
        raise ConfigError(self.source.file, self.source.line, cause, "add that to the block")

    def find(self, interface: Interface[T]) -> T | None:
        """The block's first plugin that `provides` this Protocol, or is an instance of it."""
        return next(iter(self.find_all(interface)), None)

    def find_all(self, interface: Interface[T]) -> list[T]:
        return _offering(interface, self.plugins)

    def add_plugin(self, plugin: type[Plugin], origin: str) -> None:
        """Make a directive usable in this block. For `early` plugins."""
        self.classes[plugin.name], self.origins[plugin.name] = plugin, origin

    def warn(self, directive: Directive, message: str) -> None:
        """Logged at start and printed by `corepy check`."""
        warning = str(directive.error(message))
        if warning not in self.configuration.warnings:
            self.configuration.warnings.append(warning)

    def watch(self, pattern: str, folder: Path = Path()) -> None:
        """Let the `reload` plugin reload when these files change. Call it before reading them."""
        self.configuration.sources.watch(pattern, folder)

    def path(self, name: str) -> Path:
        """A data file's path, under the block's `root`."""
        return self.root / name

    def read_file(self, directive: Directive, path: Path, *, watch: bool = True) -> str | None:
        """A file that the directive needs. If a check misses it, it warns and gives None.

        `reload` notices its edits. A plugin that follows the file itself turns off `watch`.
        """
        self.configuration.sources.need(path)
        if watch:
            self.watch(glob.escape(path.name), path.parent)
        try:
            return read_text(path)
        except OSError as error:
            if self.checking and isinstance(error, FileNotFoundError):
                self.warn(directive, f"{path} does not exist here; it must where the server runs")
                return None
            cause = f"cannot read {path}: {error.strerror}"
            raise directive.error(cause, "check its path and permissions") from None

    async def share(self, key: Hashable, open: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """In `start`: a resource that blocks and reloads share. It closes with its last user."""
        return await self.host.acquire(self.configuration, key, open)


@dataclass(eq=False)
class Configuration:
    """All that one reading of a Corefile made."""

    path: Path
    host: "Host"
    checking: bool
    sources: Sources
    warnings: list[str]
    blocks: list[Block] = field(default_factory=list)
    unfinished: set[tuple[str, str]] = field(default_factory=set)
    """The file and the cause of each of `Corefile.unfinished`."""
    _made: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _index: dict[object, list[Any]] | None = field(default=None, init=False)

    @property
    def plugins(self) -> list[Plugin]:
        return [plugin for block in self.blocks for plugin in block.plugins]

    def find_all(self, interface: Interface[T]) -> list[T]:
        """Like `Block.find_all`, in all blocks."""
        if self._index is None:
            return _offering(interface, self.plugins)
        if interface not in self._index:
            self._index[interface] = _offering(interface, self.plugins)
        return list(self._index[interface])

    @contextmanager
    def indexed(self) -> Iterator[None]:
        """While the plugins link, many ask `find_all` the same."""
        self._index = {}
        try:
            yield
        finally:
            self._index = None

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave at the first call with this key, for work that all blocks share."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def forget(self) -> None:
        """Drop what `once` has made, for it may refer back to the plugins."""
        self._made.clear()


class Host(SharedResources):
    """The running server, as plugins see it: `self.block.host`."""

    def __init__(self) -> None:
        super().__init__()
        self.configuration: Configuration | None = None
        """The one that answers queries now."""
        self.configurations: WeakSet[Configuration] = WeakSet()
        """Also those that are retired, or that failed, and are not freed yet."""
        self.sources = Sources()
        """The files of the latest attempt to load one, whether it succeeded or not."""
        self.listening: dict[tuple[str, int], int] = {}
        """For each host and port of the Corefile that serves plain DNS, the port that it got."""
        self.folder = Path()
        """What data files are relative to, unless `root` says otherwise."""
        self.upstream: Callable[[Request], Response] | None = None
        """In a test, what answers in place of other servers and at the end of each chain."""
        self.running: Callable[[], list[Request]] = list
        """Gives the queries that are not answered yet."""
        self.is_temporary = False
        """It serves one test or command, and by default leaves nothing on the disk."""
        self.draining = False
        self.exit_code = 0
        self.reload_wanted = False
        self.exit_wanted = False
        self.woken = asyncio.Event()
        self._file_watcher: asyncio.Task[None] | None = None

    def watch_files(self, watcher: Coroutine[Any, Any, None] | None) -> None:
        """Run what requests reloads, across them, until another takes its place."""
        if self._file_watcher:
            self._file_watcher.cancel()
        self._file_watcher = asyncio.create_task(watcher) if watcher else None

    def request_reload(self) -> None:
        self.reload_wanted = True
        self.woken.set()

    def request_exit(self, code: int = 0) -> None:
        """Stop the server. With a code other than 0 there is no lameduck."""
        self.exit_wanted, self.exit_code = True, self.exit_code or code
        self.woken.set()
