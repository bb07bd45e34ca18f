"""A source's credentials, kept current as files are rotated and logins expire."""

import asyncio
import contextlib
import ssl
import time
from dataclasses import replace

from corepy import ConfigError

from ..errors import ApiError, MissingFile
from ..source import Source
from .profile import Files, Login, Profile, default_kubeconfigs, of_endpoint, of_pod
from .tls import tls_context

LOGIN_TIMEOUT = 120
"""Seconds. An exec plugin may be waiting for a person at a browser."""


class Credentials:
    """Making one reads files and nothing else. It raises ConfigError if they are of no use.

    A source that names no server means the pod's cluster if `in_cluster`. Otherwise it means
    what it does to kubectl: the user's kubeconfig if there is one, and else the pod's cluster.
    """

    def __init__(self, source: Source, *, in_cluster: bool) -> None:
        self._source, self._in_cluster = source, in_cluster
        self._lock = asyncio.Lock()
        self._login: Login | None = None
        self._load()
        # A later `kubectl config use-context` must not move us to another cluster.
        self._source = replace(source, context=self.profile.context)

    async def current(self) -> tuple[list[tuple[str, str]], ssl.SSLContext]:
        """The headers and the TLS settings for a request."""
        async with self._lock:
            if self._files.changed():
                with contextlib.suppress(ConfigError):  # Half written: keep what worked.
                    self._load()
            if self._login is None or time.time() >= self._login.expires:
                self._login = await self._log_in()
            headers = list(self.profile.impersonation)
            if self._login.authorization:
                headers.append(("Authorization", self._login.authorization))
            return headers, self._tls

    def rejected(self) -> None:
        """The server did not accept them, so log in again even if they have not expired."""
        self._login = None

    def _load(self) -> None:
        files = Files()
        profile = self._read(files)
        self._tls = tls_context(profile)
        self._files, self.profile = files, profile
        self._login = None

    def _read(self, files: Files) -> Profile:
        source = self._source
        if not source.kubeconfig:
            if source.endpoint:
                return of_endpoint(files, source.endpoint, source.tls)
            if self._in_cluster:
                return of_pod(files)
        if paths := [source.kubeconfig] if source.kubeconfig else default_kubeconfigs():
            from . import kubeconfig  # A pod need not pay for importing the library.

            return kubeconfig.load(files, paths, source.context)
        if not source.context:
            with contextlib.suppress(MissingFile):
                return of_pod(files)
        cause = "there is none at $KUBECONFIG or ~/.kube/config"
        raise MissingFile("kubeconfig", 0, cause, "name one with --kubeconfig")

    async def _log_in(self) -> Login:
        profile = self.profile
        if profile.token or not profile.log_in:
            return Login(profile.token and f"Bearer {profile.token}")
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT):
                login = await profile.log_in()
        except Exception as error:  # The library lets whatever it meets through.
            cause = str(error) or type(error).__name__
            raise ApiError(0, f"cannot get credentials from {profile.issuer}: {cause}") from error
        if login.certificate:
            issued = replace(profile, certificate=login.certificate, key=login.key)
            try:
                self._tls = tls_context(issued)
            except ConfigError as error:
                raise ApiError(0, f"the exec plugin's reply is of no use: {error.cause}") from None
        return login
