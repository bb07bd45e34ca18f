"""The files that tell programs whom to ask, replaced in a mount namespace of one's own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import CommandError
from ...report.resolv_conf import RESOLV_CONF
from . import linux

_NSSWITCH = Path("/etc/nsswitch.conf")
_RESOLVED = Path("/run/systemd/resolve")
_DAEMON_FOLDERS = (Path("/run/nscd"), Path("/var/run/nscd"), Path("/var/db/nscd"), _RESOLVED)
_SCRATCH = Path("/tmp")
_HOSTS_LINE = re.compile(r"^[ \t]*hosts[ \t]*:.*", re.MULTILINE)


def use_resolver(resolv_conf: str) -> None:
    """From now on this process and its children see this resolv.conf, and no way around it."""
    if not os.path.lexists(RESOLV_CONF):
        raise CommandError(f"there is no {RESOLV_CONF} to stand in for; create an empty one")
    try:
        linux.own_mounts()
        _cover(RESOLV_CONF, resolv_conf)
        if _NSSWITCH.exists():
            _cover(_NSSWITCH, _only_files_and_dns(_NSSWITCH.read_text(errors="replace")))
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


def _only_files_and_dns(nsswitch: str) -> str:
    """Other sources, such as resolve and mdns, would answer or deny names before DNS is asked."""
    sources = " ".join(_HOSTS_LINE.findall(nsswitch)).split()
    own_name = " myhostname" if {"myhostname", "resolve"} & set(sources) else ""
    return f"{_HOSTS_LINE.sub('', nsswitch)}\nhosts: files dns{own_name}\n"


def _cover(path: Path, text: str) -> None:
    # A link is covered itself: its target may be missing, or be replaced from outside.
    target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    _hide([_SCRATCH])
    try:
        source = _SCRATCH / path.name
        source.write_text(text)
        source.chmod(0o644)
        linux.mount(str(source), f"/proc/self/fd/{target}", flags=linux.BIND)
    finally:
        linux.unmount(str(_SCRATCH))
        os.close(target)


def _hide(folders: Sequence[Path]) -> None:
    for folder in folders:
        linux.mount("tmpfs", str(folder), "tmpfs", options="mode=755")
