"""TLS settings from PEM text, with no file written."""

import contextlib
import os
import re
import ssl
from collections.abc import Iterator

from corepy import ConfigError

from .profile import Profile

_PEM_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]+-----[\w\s+/=]+-----END [A-Z0-9 ]+-----", re.ASCII)


def tls_context(profile: Profile) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses the certificates of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not profile.server.lower().startswith("https:"):
        return context
    if not profile.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif profile.authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=_blocks(profile.authority))
        except (ssl.SSLError, ValueError):
            cause = "the certificate authority is not a PEM certificate"
            raise ConfigError(profile.origin, 0, cause) from None
    if profile.certificate is not None or profile.key is not None:
        try:
            with _as_path(profile.certificate) as certificate, _as_path(profile.key) as key:
                # With no password given, OpenSSL would prompt for one.
                context.load_cert_chain(certificate, key, password="")
        except OSError:
            cause = "the client's certificate and key are not a matching pair in unencrypted PEM"
            raise ConfigError(profile.origin, 0, cause) from None
    return context


def _blocks(pem: str) -> str:
    """Without the text that some tools write between the blocks."""
    return "".join(f"{block}\n" for block in _PEM_BLOCK.findall(pem))


@contextlib.contextmanager
def _as_path(pem: str | None) -> Iterator[str]:
    """`ssl` takes keys only by path, and a pod may have nowhere to write. A pipe has a path."""
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb", buffering=0) as pipe:
            os.set_blocking(writer, False)  # Text that overfills the pipe is cut, and refused.
            pipe.write(_blocks(pem or "").encode())
        yield f"/dev/fd/{reader}"
