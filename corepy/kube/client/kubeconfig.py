"""Reading and merging kubeconfig files, by kubectl's rules."""

import base64
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from corepy import ConfigError, suggest

from .profile import Files, Profile, checked_token, is_http_url, read_token, server_url

T = TypeVar("T")


class _Struct(msgspec.Struct, rename="kebab"):
    pass


class _Cluster(_Struct):
    server: str = ""
    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool | None = None
    tls_server_name: str | None = None
    proxy_url: str | None = None


class _Variable(_Struct):
    name: str
    value: str


class _Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None


class _AuthProvider(_Struct):
    name: str
    config: dict[str, Any] | None = None


class _User(_Struct):
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None
    token: str | None = None
    token_file: str | None = msgspec.field(default=None, name="tokenFile")
    username: str | None = None
    password: str | None = None
    exec: _Exec | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None


class _Context(_Struct):
    cluster: str = ""
    user: str | None = None
    namespace: str | None = None


class _Named(_Struct):
    """An item of `clusters`, `contexts` or `users`."""

    name: str
    cluster: _Cluster | None = None
    context: _Context | None = None
    user: _User | None = None


class _File(_Struct):
    current_context: str | None = None
    clusters: list[_Named] | None = None
    contexts: list[_Named] | None = None
    users: list[_Named] | None = None


def default_paths() -> list[Path]:
    """The user's kubeconfig files that exist."""
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (os.path.expanduser(name) for name in listed.split(os.pathsep))  # noqa: PTH111
    return [Path(path) for path in paths if path and Path(path).exists()]


def load(files: Files, paths: Sequence[Path], context_name: str | None) -> Profile:
    """The profile of a context, or of the current one. The first file to set a thing wins."""
    parsed = {path: _parse(files, path) for path in paths}
    origin = os.pathsep.join(map(str, paths))

    def find(kind: str, name: str) -> tuple[Path, _Named]:
        items = [(path, x) for path in parsed for x in getattr(parsed[path], f"{kind}s") or ()]
        if found := _first(pair for pair in items if pair[1].name == name):
            return found
        fix = suggest(name, [item.name for _, item in items]) if items else "add it"
        raise ConfigError(origin, 0, f"there is no {kind} named {name!r}", fix)

    name = context_name or _first(file.current_context for file in parsed.values())
    if not name:
        raise ConfigError(origin, 0, "there is no current-context", "name a context")
    context = find("context", name)[1].context or _Context()
    cluster_file, named = find("cluster", context.cluster)
    cluster = named.cluster or _Cluster()
    user_file, named = find("user", context.user) if context.user else (paths[0], _Named(""))
    user = named.user or _User()

    if cluster.proxy_url and not is_http_url(cluster.proxy_url):
        raise ConfigError(str(cluster_file), 0, "proxy-url is not an http or https URL")
    authority = _pem(files, cluster_file, cluster, "certificate_authority")
    certificate = _pem(files, user_file, user, "client_certificate")
    secure = bool(authority or certificate or cluster.insecure_skip_tls_verify)
    return Profile(
        origin,
        server_url(str(cluster_file), cluster.server, secure=secure),
        context=name,
        namespace=context.namespace or "default",
        authority=authority,
        certificate=certificate,
        key=_pem(files, user_file, user, "client_key"),
        verify=not cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name or None,
        proxy=cluster.proxy_url,
        token=_token(files, user_file, user),
        user=_other_logins(user_file, user),
        impersonation=_impersonation(user),
    )


def _first(values: Iterable[T | None]) -> T | None:
    return next(filter(None, values), None)


def _parse(files: Files, path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(files.read(path)) or {}, _File)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text: that quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise ConfigError(str(path), line, f"this is not YAML: {error.problem}") from None
    except (msgspec.ValidationError, yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(str(path), 0, f"this is not a kubeconfig: {cause}") from None


def _pem(files: Files, file: Path, section: _Cluster | _User, field: str) -> str | None:
    """The text of FIELD-data, or else of the file that FIELD names."""
    if data := getattr(section, f"{field}_data"):
        try:
            return base64.b64decode(data).decode()
        except ValueError:
            cause = f"{field.replace('_', '-')}-data is not PEM text in base64"
            raise ConfigError(str(file), 0, cause) from None
    name = getattr(section, field)
    return files.read(file.parent / name) if name else None


def _token(files: Files, file: Path, user: _User) -> str | None:
    if user.token_file:
        return read_token(files, file.parent / user.token_file)
    return checked_token(str(file), user.token) if user.token else None


def _other_logins(file: Path, user: _User) -> dict[str, Any]:
    if user.exec:
        if os.sep in user.exec.command:
            user.exec.command = str(file.parent.absolute() / user.exec.command)
        return {"exec": msgspec.to_builtins(user.exec)}
    if provider := user.auth_provider:
        if provider.name not in ("gcp", "oidc"):
            cause = f"the auth-provider {provider.name!r} is not supported"
            raise ConfigError(str(file), 0, cause, "use an exec plugin")
        return {"auth-provider": {"name": provider.name, "config": provider.config or {}}}
    return {"username": user.username, "password": user.password} if user.password else {}


def _impersonation(user: _User) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups or ()]
    return tuple((header, value) for header, value in headers if value)
