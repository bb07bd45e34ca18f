"""The server as a process: signals, the pid file, the banner and the exit code."""

import asyncio
import gc
import os
import platform
import resource
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..corefile.errors import ConfigError
from ..plugin.base import Configuration, Host
from ..report.logs import log
from ..report.output import write_line
from ..version import VERSION
from .lifecycle import Server

MAX_DESCRIPTORS = 65536


def version_lines() -> list[str]:
    system = f"{platform.system().lower()}/{platform.machine()}"
    return [f"corepy-{VERSION}", f"{system}, python{platform.python_version()}"]


async def serve(load: Callable[[Host], Configuration], quiet: bool, pidfile: str | None) -> int:
    """Answer until told to stop. Return the exit code."""
    server = Server(load)
    host = server.host
    told_to_exit, told_twice = asyncio.Event(), asyncio.Event()

    def on_exit_signal(name: str) -> None:
        if host.exit_wanted or name == "SIGQUIT":
            told_twice.set()
        log.info("%s: Shutting down servers then terminating", name)
        told_to_exit.set()
        host.request_exit()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        loop.add_signal_handler(number, on_exit_signal, number.name)
    loop.add_signal_handler(signal.SIGUSR1, host.request_reload)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)
    _raise_descriptor_limit()
    with _pid_file(pidfile):
        try:
            await _unless(told_to_exit, server.start())
            if not quiet and not host.exit_wanted:
                _print_banner(server)
            # What exists now lives until a reload, and need not be walked by every collection.
            gc.freeze()
            gc.set_threshold(20_000, 10, 20)
            while not host.exit_wanted:
                await host.woken.wait()
                host.woken.clear()
                if host.reload_wanted and not host.exit_wanted:
                    host.reload_wanted = False
                    await _unless(told_to_exit, server.reload())
                    gc.unfreeze()
                    gc.collect()
                    gc.freeze()
            if not host.exit_code:
                await _unless(told_twice, server.drain())
        finally:
            await _unless(told_twice, server.stop())
    return host.exit_code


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
            write_line(f"{zone}:{binding.port}" + (f" on {binding.host}" if binding.host else ""))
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
