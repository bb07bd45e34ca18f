"""The `tls [CERT KEY] [CA]` option."""

import hashlib
import ssl

from corepy import Block, Directive


def read_tls(option: Directive, block: Block) -> tuple[ssl.SSLContext, bytes]:
    """A context that verifies servers, and a digest of the files that it was made from."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    paths = [block.path(name) for name in option.args]
    has_own_ca = len(paths) % 2 == 1
    if not has_own_ca:
        context.load_default_certs()
    texts = [block.read_file(option, path) for path in paths]
    if has_own_ca and (authorities := texts[-1]) is not None:
        try:
            context.load_verify_locations(cadata=authorities.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise option.error(f"{paths[-1]} holds no certificate", "give a PEM file") from None
    if len(paths) >= 2 and None not in texts[:2]:
        try:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(paths[0], paths[1], password="")
        except OSError:
            cause = f"{paths[0]} and {paths[1]} are not a certificate and its key"
            raise option.error(cause, "give PEM files, the key without a password") from None
    return context, hashlib.sha256(repr(texts).encode()).digest()
