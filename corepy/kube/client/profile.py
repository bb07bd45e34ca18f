"""Where an API server is and how to log in, as read from the files that say so."""

import math
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from corepy import ConfigError, file_stamp, mark_secret, read_text

from ..errors import MissingFile

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_FILE = 8 << 20


class Files:
    """Reads files, and later tells whether any of them has changed."""

    def __init__(self) -> None:
        self._stamps: dict[Path, object] = {}

    def read(self, path: Path) -> str:
        self._stamps[path] = file_stamp(path)
        try:
            return read_text(path, MAX_FILE)
        except FileNotFoundError:
            raise MissingFile(str(path), 0, "there is no such file") from None
        except OSError as error:
            raise ConfigError(str(path), 0, f"cannot read it: {error.strerror}") from None
        except ValueError as error:
            raise ConfigError(repr(str(path)), 0, f"cannot read it: {error}") from None

    def changed(self) -> bool:
        return any(file_stamp(path) != stamp for path, stamp in self._stamps.items())


@dataclass(frozen=True, repr=False)
class Login:
    authorization: str | None = None
    certificate: str | None = None
    key: str | None = None
    expires: float = math.inf


@dataclass(frozen=True)
class Profile:
    origin: str
    """What error messages call it."""
    server: str
    context: str = ""
    namespace: str = "default"
    authority: str | None = None
    """PEM text, like the next two. None trusts the system's authorities."""
    certificate: str | None = None
    key: str | None = field(default=None, repr=False)
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None
    token: str | None = field(default=None, repr=False)
    log_in: Callable[[], Awaitable[Login]] | None = None
    """A kubeconfig's other ways to log in: `exec`, `auth-provider`, or a name and password."""
    issuer: str = ""
    """What error messages call that way."""
    impersonation: tuple[tuple[str, str], ...] = ()
    """HTTP headers."""


def of_pod(files: Files) -> Profile:
    """Not the library's loader: importing it takes 40 MiB and half a second."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        cause = "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set"
        raise MissingFile("not in a pod", 0, cause, "use kubeconfig, endpoint or manifests")
    origin = str(SERVICE_ACCOUNT)
    namespace = SERVICE_ACCOUNT / "namespace"
    return Profile(
        origin,
        server_url(origin, f"[{host}]:{port}" if ":" in host else f"{host}:{port}", secure=True),
        context="in-cluster",
        namespace=files.read(namespace).strip() if namespace.exists() else "default",
        authority=files.read(SERVICE_ACCOUNT / "ca.crt"),
        token=read_token(files, SERVICE_ACCOUNT / "token"),
    )


def default_kubeconfigs() -> list[Path]:
    """The user's kubeconfig files that exist."""
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (os.path.expanduser(name) for name in listed.split(os.pathsep))  # noqa: PTH111
    return [Path(path) for path in paths if path and Path(path).exists()]


def of_endpoint(files: Files, endpoint: str, tls: tuple[Path, Path, Path] | None) -> Profile:
    server = server_url("endpoint", endpoint, secure=tls is not None)
    if tls is None:
        return Profile("endpoint", server)
    certificate, key, authority = map(files.read, tls)
    return Profile("tls", server, certificate=certificate, key=key, authority=authority)


def read_token(files: Files, path: Path) -> str:
    return checked_token(str(path), files.read(path))


def checked_token(origin: str, text: str) -> str:
    token = text.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise ConfigError(origin, 0, "the token is not one line of ASCII text")
    return mark_secret(token)


def server_url(origin: str, text: str, *, secure: bool) -> str:
    """A URL with no last slash. `secure` chooses the scheme if `text` has none."""
    url = text if "://" in text else f"{'https' if secure else 'http'}://{text}"
    if not is_url(url) or any(char in url for char in "@?#"):
        raise ConfigError(origin, 0, f"{text!r} is not a server's URL", "write https://HOST:PORT")
    return url.rstrip("/")


def is_url(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https", *schemes) and parts.port != 0
    except ValueError:
        return False
    return well_formed and bool(parts.hostname) and url.isprintable() and " " not in url
