"""A process that works beside the command, and ends when the command's process does."""

import asyncio
import json
import os
import resource
import select
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from corepy import ConfigError

from ...errors import CommandError
from . import linux


class Link:
    """The helper's side."""

    def __init__(self, sock: socket.socket, owner: int) -> None:
        self._socket, self._owner = sock, owner

    def wait_for_go(self) -> bool:
        return bool(self._socket.recv(1))

    def send(self, **message: object) -> None:
        with suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def wait(self, file: int, event: int, seconds: float | None) -> bool:
        """For an event of poll(2). False if the command's process has ended."""
        poll = select.poll()
        poll.register(file, event)
        poll.register(self._owner, select.POLLIN)
        return self._owner not in dict(poll.poll(seconds and seconds * 1000))

    def when_owner_ends(self, callback: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def once() -> None:
            loop.remove_reader(self._owner)
            callback()

        loop.add_reader(self._owner, once)


class Helper:
    """It is no child of this process, which will become a command that may wait for children."""

    def __init__(self, work: Callable[[Link], None]) -> None:
        self._socket, theirs = socket.socketpair()
        owner = linux.own_pidfd()
        if not (middle := os.fork()):
            if not os.fork():
                self._socket.close()
                _work_detached(work, Link(theirs, owner))
            os._exit(0)
        with suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(middle, 0)
        theirs.close()
        os.close(owner)

    def go(self) -> None:
        self._socket.send(b"\n")

    def result(self) -> dict[str, Any]:
        with self._socket, self._socket.makefile() as lines:
            message: dict[str, Any] = json.loads(
                lines.readline() or '{"error": "a helper process crashed"}'
            )
        if "error" in message:
            raise CommandError(message["error"])
        return message


def _work_detached(work: Callable[[Link], None], link: Link) -> NoReturn:
    try:
        os.setsid()  # Ctrl-C is for the command, which may need DNS while it cleans up.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        with suppress(OSError, ValueError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        work(link)
    except (CommandError, ConfigError) as error:
        link.send(error=str(error))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
