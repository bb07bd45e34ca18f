"""The files that tell programs whom to ask, replaced in a mount namespace of one's own."""

import os
import re
import select
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from corepy.control.machine import HOSTS, hosts_lines

from ...errors import CommandError
from ...report.resolv_conf import RESOLV_CONF
from . import linux
from .helper import Link

_NSSWITCH = Path("/etc/nsswitch.conf")
_RESOLVED = Path("/run/systemd/resolve")
_DAEMON_FOLDERS = (Path("/run/nscd"), Path("/var/run/nscd"), Path("/var/db/nscd"), _RESOLVED)
_LOCAL_NAMES = {"localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback"}
_RETRY_SECONDS = 0.02
_HOSTS_LINE = re.compile(r"^[ \t]*hosts[ \t]*:.*", re.MULTILINE)


def own_hosts() -> str:
    """The lines of /etc/hosts for this machine's own names. corepy answers for the others."""
    own = {*_LOCAL_NAMES, socket.gethostname().lower()}
    kept = [[address, *(x for x in names if x in own)] for address, *names in hosts_lines()]
    return "".join(f"{' '.join(x)}\n" for x in kept if x[1:])


def use_resolver(resolv_conf: str, hosts: str | None = None) -> dict[Path, str]:
    """From now on this process and its children see these files. Returns all that it covered."""
    texts = {RESOLV_CONF: resolv_conf} | (
        {HOSTS: hosts} if hosts is not None and HOSTS.exists() else {}
    )
    if not os.path.lexists(RESOLV_CONF):
        raise CommandError(f"there is no {RESOLV_CONF} to stand in for; create an empty one")
    try:
        linux.own_mounts()
        if _NSSWITCH.exists():
            texts[_NSSWITCH] = _only_files_and_dns(_NSSWITCH.read_text(errors="replace"))
        for path, text in texts.items():
            _cover(path, text)
        # glibc asks the sockets of nscd and systemd-resolved, which answer from outside.
        _hide([folder for folder in _DAEMON_FOLDERS if folder.is_dir()])
        if _RESOLVED.is_dir():
            for name in ("resolv.conf", "stub-resolv.conf"):
                (_RESOLVED / name).write_text(resolv_conf)
    except OSError as error:
        fix = "in a container, start that with --security-opt apparmor=unconfined"
        raise CommandError(
            f"cannot mount its own {RESOLV_CONF} ({error.strerror}); {fix}"
        ) from None
    return texts


def keep_covered(link: Link, texts: Mapping[Path, str]) -> None:
    """In a helper. Linux takes a mount away when its file is replaced from outside."""
    mounts = os.open("/proc/self/mountinfo", os.O_RDONLY)
    devices = {path: path.lstat().st_dev for path in texts}
    link.send()
    bare: list[Path] = []
    while link.wait(mounts, select.POLLPRI, _RETRY_SECONDS if bare else None):
        bare = list(texts)
        for path, text in texts.items():
            with suppress(OSError):  # It may be missing for a while.
                if path.lstat().st_dev != devices[path]:
                    _cover(path, text)
                    devices[path] = path.lstat().st_dev
                bare.remove(path)


def _only_files_and_dns(nsswitch: str) -> str:
    """Other sources, such as resolve and mdns, would answer or deny names before DNS is asked."""
    sources = " ".join(_HOSTS_LINE.findall(nsswitch)).split()
    own_name = " myhostname" if {"myhostname", "resolve"} & set(sources) else ""
    return f"{_HOSTS_LINE.sub('', nsswitch)}\nhosts: files dns{own_name}\n"


def _cover(path: Path, text: str) -> None:
    # A link is covered itself: its target may be missing, or be replaced from outside.
    target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    with tempfile.TemporaryDirectory() as scratch:
        _hide([Path(scratch)])
        try:
            source = Path(scratch, path.name)
            source.write_text(text)
            source.chmod(0o644)
            linux.mount(str(source), f"/proc/self/fd/{target}", flags=linux.BIND)
        finally:
            linux.unmount(scratch)
            os.close(target)


def _hide(folders: Sequence[Path]) -> None:
    for folder in folders:
        linux.mount("tmpfs", str(folder), "tmpfs", options="mode=755")
