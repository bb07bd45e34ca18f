"""Reading from etcd through its JSON gateway, which it serves on its client port."""

import asyncio
import base64
import ssl
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

if TYPE_CHECKING:
    import aiohttp

MAX_KEYS = 10_000
MAX_REPLY = 4 << 20
MAX_READS = 8
"""At once. Others wait, within their query's deadline."""
WAIT_SECONDS = 2
"""For one endpoint, before the next is tried."""
_UNAUTHENTICATED = 401

T = TypeVar("T")


class EtcdError(Exception):
    """Why a query cannot be answered from etcd."""


class Pair(msgspec.Struct):
    key: bytes
    value: bytes = b""
    lease: str | int = 0


class _Range(msgspec.Struct):
    header: dict[str, Any]
    """Required, so that another server's JSON is not taken for a missing key."""
    kvs: list[Pair] = []
    more: bool = False


class _Lease(msgspec.Struct):
    TTL: int = 0


class _Login(msgspec.Struct):
    token: str


class _Failure(msgspec.Struct):
    message: str


class EtcdClient:
    def __init__(
        self, endpoints: Sequence[str], tls: ssl.SSLContext | None, login: Sequence[str]
    ) -> None:
        self._endpoints, self._tls, self._login = list(endpoints), tls, login
        self._tokens: dict[str, str] = {}
        self.turns = asyncio.Semaphore(MAX_READS)
        """Hold one until a reply is decoded, so that large replies cannot pile up."""
        self._logging_in = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None

    def open(self) -> None:
        import aiohttp

        # aiodns, the default, reads neither nsswitch.conf nor search domains as the system does.
        connector = aiohttp.TCPConnector(ssl=self._tls or True, resolver=aiohttp.ThreadedResolver())
        self._session = aiohttp.ClientSession(connector=connector, auto_decompress=False)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def get(self, key: str) -> list[Pair]:
        """This key; or, if it ends in a slash, all keys that start with it."""
        asked: dict[str, Any] = {"key": _encode(key), "limit": MAX_KEYS}
        if key.endswith("/"):
            asked["range_end"] = _encode(key[:-1] + "0")
        found = await self._call("kv/range", asked, _Range)
        if found.more:
            raise EtcdError(f"there are over {MAX_KEYS} keys under {key}")
        return found.kvs

    async def seconds_left(self, lease: str | int) -> int:
        return (await self._call("lease/timetolive", {"ID": lease}, _Lease)).TTL

    async def _call(self, method: str, asked: dict[str, Any], form: type[T]) -> T:
        import aiohttp

        troubles = []
        for endpoint in list(self._endpoints):
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    return await self._call_at(endpoint, method, asked, form)
            except (aiohttp.ClientError, OSError, EtcdError) as error:
                troubles.append(f"{endpoint}: {str(error) or 'no reply'}")
                self._endpoints.sort(key=endpoint.__eq__)  # it goes to the end
        raise EtcdError("; ".join(troubles))

    async def _call_at(self, endpoint: str, method: str, asked: dict[str, Any], form: type[T]) -> T:
        token = self._tokens.get(endpoint)
        if token or not self._login:
            status, body = await self._post(endpoint, method, asked, token)
            if not (self._login and _wants_login(status, body)):
                return _read(status, body, form)
        async with self._logging_in:
            if self._tokens.get(endpoint) == token:
                login = dict(zip(("name", "password"), self._login, strict=True))
                status, body = await self._post(endpoint, "auth/authenticate", login, None)
                is_open = b"authentication is not enabled" in body
                self._tokens[endpoint] = " " if is_open else _read(status, body, _Login).token
        return _read(*await self._post(endpoint, method, asked, self._tokens[endpoint]), form)

    async def _post(
        self, endpoint: str, method: str, asked: dict[str, Any], token: str | None
    ) -> tuple[int, bytearray]:
        assert self._session
        headers = {"Authorization": token} if token and token.strip() else {}
        async with self._session.post(
            f"{endpoint}/v3/{method}",
            json=asked,
            headers=headers,
            skip_auto_headers=["Accept-Encoding"],
            allow_redirects=False,
        ) as reply:
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY:
                    raise EtcdError(f"its reply is larger than {MAX_REPLY >> 20} MiB")
            return reply.status, body


def _wants_login(status: int, body: bytearray) -> bool:
    """The token has expired, or the users have changed since it was given."""
    outdated = (b"user name is empty", b"revision of auth store is old")
    return status == _UNAUTHENTICATED or (status != 200 and any(w in body for w in outdated))


def _read(status: int, body: bytearray, form: type[T]) -> T:
    try:
        if status != 200:
            raise EtcdError(msgspec.json.decode(body, type=_Failure).message[:200])
        return msgspec.json.decode(body, type=form, strict=False)
    except (msgspec.DecodeError, RecursionError):
        cause = f"its reply (HTTP {status}) is not from etcd's JSON gateway"
        raise EtcdError(f"{cause}; it needs etcd 3.4 or later, with enable-grpc-gateway") from None


def _encode(key: str) -> str:
    return base64.b64encode(key.encode()).decode()
