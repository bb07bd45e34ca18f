"""The envelopes that the API server's replies come in, and words for its failures."""

import os
import ssl
import time
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec

from ..errors import ApiError

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What decoding JSON can raise."""
BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
"""What a connection can raise."""
MAX_RETRY_AFTER = 300
_MAX_REFUSAL = 1 << 16


class ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str | None = msgspec.field(default=None, name="continue")


class Page(msgspec.Struct):
    metadata: ListMetadata
    items: list[msgspec.Raw] | None


class _ServedVersion(msgspec.Struct, rename="camel"):
    group_version: str


class _ServedResource(msgspec.Struct):
    name: str
    kind: str


class _ServedGroup(msgspec.Struct, rename="camel"):
    name: str
    preferred_version: _ServedVersion | None = None
    versions: list[_ServedVersion] | None = None


class Discovery(msgspec.Struct, rename="camel"):
    """What the server says of its API groups, or of one version of a group."""

    kind: str
    groups: list[_ServedGroup] | None = None
    resources: list[_ServedResource] | None = None


class Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float = 0


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


def refusal(
    body: bytes | msgspec.Raw, code: int = 0, reason: str = "", wait: float = 0
) -> ApiError:
    """The error in a Status object. The other arguments are what HTTP said of it, if anything."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except UNREADABLE:
        status = _Status()
    code = code or status.code
    wait = max(wait, status.details.retry_after_seconds if status.details else 0)
    if code == 429:
        wait = max(wait, 1)
    message = f"{status.message or reason or 'failure'} (HTTP {code})"
    return ApiError(code, message, min(wait, MAX_RETRY_AFTER))


async def read_refusal(response: aiohttp.ClientResponse) -> ApiError:
    body = b""
    while chunk := await response.content.read(_MAX_REFUSAL - len(body)):
        body += chunk
    wait = _seconds(response.headers.get("Retry-After", "0"))
    return refusal(body, response.status, response.reason or "", wait)


def explain_failure(server: str, error: Exception) -> ApiError:
    """For a request that got no reply, or only part of one."""
    inner = error.__cause__ or error
    if isinstance(error, TimeoutError):
        cause = "it did not answer in time"
    elif isinstance(inner, ssl.SSLCertVerificationError):
        cause = f"its certificate is not trusted: {inner.verify_message}"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered {error.status}"  # This error's text has the proxy's password,
    elif isinstance(error, aiohttp.InvalidURL):
        cause = "its URL or the proxy's is malformed"  # and so may this one's.
    elif isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        cause = "the connection was closed"
    elif isinstance(inner, ConnectionError):
        cause = os.strerror(inner.errno).lower() if inner.errno else "the connection was closed"
    else:
        cause = str(inner) or type(inner).__name__
    return ApiError(0, f"cannot reach the API server at {server}: {cause}")


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds or a date."""
    try:
        if retry_after.isdigit():
            return int(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
