"""The server as a process: signals, the pid file, the banner and the exit code."""

import asyncio
import os
import platform
import resource
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..corefile.errors import ConfigError
from ..plugin.tasks import BackgroundTasks
from ..plugin.tracebacks import trimmed_traceback
from ..plugin.transport import format_key
from ..redaction import hide_secrets
from ..report.logs import log
from ..report.output import write_line
from ..steps import run_between_queries
from ..version import VERSION
from .lifecycle import Load, Server
from .memory import Collector, collect_seldom, return_free_memory
from .shutdown import Shutdown

MAX_DESCRIPTORS = 65536


def version_lines() -> list[str]:
    system = f"{platform.system().lower()}/{platform.machine()}"
    return [f"corepy-{VERSION}", f"{system}, python{platform.python_version()}"]


def run(load: Load, quiet: bool, pidfile: str | None) -> int:
    """Answer until told to stop. Return the exit code."""
    import uvloop

    collect_seldom()
    _raise_descriptor_limit()
    runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
    with _pid_file(pidfile):
        shutdown = Shutdown(loop := runner.get_loop(), pidfile)
        try:
            code = _run_to_end(loop.create_task(_serve(load, quiet, shutdown)))
        except BaseException as error:
            shutdown.limit_leftovers(1, str(error))
            raise
        else:
            shutdown.limit_leftovers(code)
            return code
        finally:
            runner.close()
            shutdown.finish()


def _run_to_end(serving: asyncio.Task[int]) -> int:
    """Any task or callback that raises SystemExit stops the loop. Only this one may."""
    while not serving.done():
        try:
            serving.get_loop().run_until_complete(serving)
        except (SystemExit, KeyboardInterrupt) as error:
            if not serving.done():
                entry = "a plugin's task tried to end the process; block.host.request_exit() does"
                log.error(entry, extra={"details": trimmed_traceback(error)})
    return serving.result()


async def _serve(load: Load, quiet: bool, shutdown: Shutdown) -> int:
    server = Server(load)
    host, told_to_exit, freeing = server.host, asyncio.Event(), BackgroundTasks()

    def on_exit_signal() -> None:
        told_to_exit.set()
        host.request_exit()

    shutdown.take_signals(on_exit_signal, host.request_reload)
    try:
        await _unless(told_to_exit, server.start())
        if not quiet and not host.exit_wanted:
            _print_banner(server)
        collector = Collector(host)
        return_free_memory()
        while not host.exit_wanted:
            await host.woken.wait()
            host.woken.clear()
            if host.reload_wanted and not host.exit_wanted:
                host.reload_wanted = False
                await _unless(told_to_exit, _reload(server, collector, freeing))
        if not host.exit_code:
            await server.drain()
    finally:
        await freeing.cancel_tasks()
        await server.stop()
    return host.exit_code


async def _reload(server: Server, collector: Collector, tasks: BackgroundTasks) -> None:
    collector.before_reload()
    succeeded = await server.reload()
    unused = collector.after_reload(succeeded)

    async def free() -> None:
        await server.wait_until_retired()
        await run_between_queries(collector.freeing(unused))

    tasks.spawn(free())


async def _unless(interruption: asyncio.Event, work: Awaitable[object]) -> None:
    working, waiting = asyncio.ensure_future(work), asyncio.ensure_future(interruption.wait())
    await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    working.cancel()
    with suppress(asyncio.CancelledError):
        await working


def _print_banner(server: Server) -> None:
    for binding in server.bindings.values():
        for zone in binding.router.chains:
            key = format_key(binding.scheme, zone, binding.port)
            write_line(hide_secrets(key) + (f" on {binding.host}" if binding.host else ""))
    for line in version_lines():
        write_line(line)


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MAX_DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def _pid_file(name: str | None) -> Iterator[None]:
    if name:
        try:
            Path(name).write_text(f"{os.getpid()}\n")
        except OSError as error:
            raise ConfigError(name, 0, f"cannot write the pid file: {error.strerror}") from None
    try:
        yield
    finally:
        if name:
            with suppress(OSError):
                Path(name).unlink()
