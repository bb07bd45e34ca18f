"""Logging in through kubernetes-asyncio: exec plugins, auth providers and passwords."""

import asyncio
import functools
import importlib
import importlib.util
import math
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from types import ModuleType, SimpleNamespace
from typing import Any

from ..errors import ApiError

TIMEOUT = 120
"""Seconds that a plugin may take. It may be waiting for a person at a browser."""
_LIBRARY = "kubernetes_asyncio"
_LOADER = f"{_LIBRARY}.config.kube_config"


@dataclass(frozen=True, repr=False)
class Login:
    authorization: str | None = None
    certificate: str | None = None
    key: str | None = None
    expires: float = math.inf

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires


async def log_in(user: dict[str, Any]) -> Login:
    """`user` is a kubeconfig's. An auth provider keeps the tokens that it renews in there."""
    library = _config_module()
    who = user["exec"]["command"] if "exec" in user else "the kubeconfig's user"
    try:
        async with asyncio.timeout(TIMEOUT):
            return await (_run_plugin if "exec" in user else _ask_loader)(library, user)
    except Exception as error:  # The library lets whatever it meets through.
        cause = str(error) or type(error).__name__
        raise ApiError(0, f"cannot get credentials from {who}: {cause}") from error


async def _run_plugin(library: ModuleType, user: dict[str, Any]) -> Login:
    # The library's loader would write a certificate's key to a temporary file.
    status = await library.ExecProvider(library.ConfigNode("exec", user["exec"])).run()
    token, expiry = status.get("token"), status.get("expirationTimestamp")
    if not token and not status.get("clientCertificateData"):
        raise ValueError("it gave neither a token nor a certificate")
    return Login(
        f"Bearer {token.strip()}" if token else None,
        status.get("clientCertificateData"),
        status.get("clientKeyData"),
        datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
    )


async def _ask_loader(library: ModuleType, user: dict[str, Any]) -> Login:
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": ""}}],
        "users": [{"name": "only", "user": user}],
    }
    result = SimpleNamespace(api_key={})
    await library.KubeConfigLoader(config, "only").load_and_set(result)
    # Only the loader knows when a provider's token expires, so it is asked each time.
    return Login(next(iter(result.api_key.values()), None), expires=0)


@functools.cache
def _config_module() -> ModuleType:
    """The library's kubeconfig module, without the generated API client that costs 57 MiB.

    It is imported under hollow parent packages, and then taken out of `sys.modules`, so that a
    plugin that imports the library still gets all of it.
    """
    spec = importlib.util.find_spec(_LIBRARY) if _LIBRARY not in sys.modules else None
    if spec is None:
        return importlib.import_module(_LOADER)
    client = ModuleType(f"{_LIBRARY}.client")
    vars(client).update(ApiClient=object, Configuration=object)
    sys.modules.update({_LIBRARY: importlib.util.module_from_spec(spec), client.__name__: client})
    try:
        return importlib.import_module(_LOADER)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
            del sys.modules[name]
