"""Kubeconfig files, through kubernetes-asyncio's loader.

Each function here stands in for a part of the library that differs from kubectl, and says how.
"""

import base64
import math
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader

from corepy import ConfigError, suggest

from ..manifests.parse import parse
from ..model.tree import Fields, Items, Malformed
from . import exec_plugin
from .profile import Files, Login, Profile, checked_token, is_url, read_token, server_url
from .proxy import SOCKS

_FOR_EXEC = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
_NOT_YAML = "invalid YAML; check the indentation, and quote a value with special characters"
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


def load(files: Files, paths: Sequence[Path], context: str | None) -> Profile:
    """The profile of a context, or of the current one. Raises ConfigError."""
    origin, config = os.pathsep.join(map(str, paths)), _merged(files, paths)

    def find(kind: str, name: str) -> ConfigNode:
        items = {item["name"]: item for item in config[f"{kind}s"]}
        if name not in items:
            fix = suggest(name, items) if items else "add it"
            raise ConfigError(origin, 0, f"there is no {kind} named {name!r}", fix)
        node: ConfigNode = items[name][kind]
        return node

    if not (context := context or config.get("current-context")):
        raise ConfigError(origin, 0, "there is no current-context", "name a context")
    chosen = find("context", context)
    find("cluster", _field(chosen, "cluster") or "")
    try:
        loader = _Loader(config, context)
    except (ConfigException, TypeError):
        raise ConfigError(origin, 0, f"the context {context!r} or its user is malformed") from None
    return loader.profile(files, origin, context, _field(chosen, "namespace"))


def _merged(files: Files, paths: Sequence[Path]) -> dict[str, Any]:
    """The library lets the last current-context win, and fails on an empty file or a BOM."""
    config: dict[str, Any] = {}
    sections: dict[str, dict[str, ConfigNode]] = {"cluster": {}, "context": {}, "user": {}}
    for path in paths:
        try:
            document = next((x[0] for x in parse(files.read(path)) if x), None) or Fields(1)
        except Malformed as error:
            quotes_the_line = "'" in error.message or error.message.startswith("unrendered")
            cause = _NOT_YAML if quotes_the_line else error.message  # the line may hold a token
            raise ConfigError(str(path), error.line, cause) from None
        if not isinstance(document, Fields):
            raise ConfigError(str(path), 1, "this is not a kubeconfig")
        file = ConfigNode("kubeconfig", document, str(path))
        if current := _field(file, "current-context"):
            config.setdefault("current-context", current)
        for kind, named in sections.items():
            for item in _field(file, f"{kind}s", Items) or ():
                if isinstance(item, Fields):
                    node = ConfigNode(kind, item, str(path))
                    item[kind] = _field(node, kind, Fields) or Fields(item.line)
                    named.setdefault(item.setdefault("name", _field(node, "name") or ""), node)
    return config | {f"{kind}s": list(named.values()) for kind, named in sections.items()}


def _field(node: ConfigNode, name: str, wanted: type = str) -> Any:
    """The library checks no types, and its errors quote whole entries, with their secrets."""
    value = node.safe_get(name)
    if value is not None and not isinstance(value, wanted):
        words = {str: "text", bool: "true or false", Items: "a list", Fields: "a mapping"}[wanted]
        raise ConfigError(node.path or "", node.value.lines[name], f"{name} must be {words}")
    return value


def _pem(files: Files, node: ConfigNode, name: str) -> str | None:
    """NAME-data, or else the file NAME. The library would write a key to a temporary file."""
    if data := _field(node, f"{name}-data"):
        try:
            return base64.b64decode(data).decode()
        except ValueError:
            raise ConfigError(
                node.path or "", 0, f"{name}-data is not PEM text in base64"
            ) from None
    return files.read(_beside(node, file)) if (file := _field(node, name)) else None


def _beside(node: ConfigNode, name: str) -> Path:
    return Path(node.path or "").parent / name


def _token(files: Files, user: ConfigNode) -> str | None:
    """The library prefers `token` to `tokenFile`, and keeps a file's last newline."""
    token = _field(user, "token")
    if file := _field(user, "tokenFile"):
        with suppress(ConfigError) if token else nullcontext():
            return read_token(files, _beside(user, file))
    return checked_token(user.path or "", token) if token else None


def _impersonation(user: ConfigNode) -> tuple[tuple[str, str], ...]:
    """The library ignores it, and so would act with the user's own rights."""
    headers = [("User", _field(user, "as")), ("Uid", _field(user, "as-uid"))]
    headers += [("Group", group) for group in _field(user, "as-groups", Items) or ()]
    for key, values in (_field(user, "as-user-extra", Fields) or {}).items():
        listed = values if isinstance(values, list) else [values]
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in listed]
    return tuple((f"Impersonate-{name}", str(value)) for name, value in headers if value)


class _Loader(KubeConfigLoader):
    """It picks the context's cluster and user, and logs in by password or auth provider."""

    def profile(self, files: Files, origin: str, context: str, namespace: str | None) -> Profile:
        cluster, user = self._cluster, self._user or ConfigNode("user", Fields(0))
        assert isinstance(cluster, ConfigNode)
        if self.provider not in (None, "gcp", "oidc"):
            cause = f"the auth-provider {self.provider!r} is not supported"
            raise ConfigError(user.path or "", 0, cause, "use an exec plugin")
        authority = _pem(files, cluster, "certificate-authority")
        certificate = _pem(files, user, "client-certificate")
        insecure = _field(cluster, "insecure-skip-tls-verify", bool)
        secure = bool(authority or certificate or insecure)
        if (proxy := _field(cluster, "proxy-url")) and not is_url(proxy, *SOCKS):
            cause = "the proxy's URL is not an http, https or socks5 one"
            raise ConfigError(cluster.path or "", 0, cause)
        # As in kubectl, an exec plugin is not run for a user who has a certificate.
        plugin = None if certificate else _exec_config(user)
        run_plugin = partial(
            exec_plugin.log_in, plugin or {}, _cluster_for_exec(cluster, authority)
        )
        user.value.pop("exec", None)
        return Profile(
            origin,
            server_url(cluster.path or "", _field(cluster, "server") or "", secure=secure),
            context=context,
            namespace=namespace or "default",
            authority=authority,
            certificate=certificate,
            key=_pem(files, user, "client-key"),
            verify=not insecure,
            server_name=_field(cluster, "tls-server-name") or None,
            proxy=proxy or None,
            token=_token(files, user),
            log_in=run_plugin if plugin else self._log_in,
            issuer=plugin["command"] if plugin else "the kubeconfig's user",
            impersonation=_impersonation(user),
        )

    async def _log_in(self) -> Login:
        if self.provider == "oidc":
            return await self._log_in_by_oidc()
        await self._load_authentication()
        # Only the loader knows when a provider's token expires, so it is asked each time.
        return Login(getattr(self, "token", None), expires=0 if self.provider else math.inf)

    async def _log_in_by_oidc(self) -> Login:
        """The library reads a JWT in the wrong base64 alphabet, and needs a client secret."""
        assert self._user
        config = self._user["auth-provider"]["config"].value
        config.setdefault("client-secret", "")
        if "id-token" in config:
            config["id-token"] = config["id-token"].replace("-", "+").replace("_", "/")
        await self._load_authentication()
        return Login(self.token.replace("+", "-").replace("/", "_"), expires=0)


def _exec_config(user: ConfigNode) -> dict[str, Any] | None:
    """The library takes a relative command from the working folder, not from the file's."""
    if (config := _field(user, "exec", Fields)) is None:
        return None
    node = ConfigNode("exec", config, user.path)
    for name in ("command", "apiVersion"):
        if not _field(node, name):
            raise ConfigError(user.path or "", config.line, f"exec has no {name}", "add it")
    command = config["command"]
    found = {"command": str(_beside(user, command).absolute()) if os.sep in command else command}
    # The library fails on a variable with no value.
    variables = [{"value": ""} | x for x in _field(node, "env", Items) or () if isinstance(x, dict)]
    return {**config, **found, "env": variables}


def _cluster_for_exec(cluster: ConfigNode, authority: str | None) -> dict[str, Any]:
    found = {name: cluster.value[name] for name in _FOR_EXEC if name in cluster}
    if authority:
        found["certificate-authority-data"] = base64.b64encode(authority.encode()).decode()
    for item in _field(cluster, "extensions", Items) or ():
        if isinstance(item, dict) and item.get("name") == _EXEC_EXTENSION:
            found["config"] = item.get("extension")
    return found
