"""Key pairs, from the two files that `dnssec-keygen` writes."""

import base64
import warnings
from typing import Any, NamedTuple, cast

import dns.exception
import dns.rdata
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from dns.rdtypes.ANY.DNSKEY import DNSKEY

from corepy import Block, ConfigError, Directive, parse_record

from ..shared.extras import lacks_extra
from ..shared.zone.lexer import read_entries

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it loads DSA, which cryptography has deprecated
    import dns.dnssec

_RSA = (5, 7, 8, 10)
_CURVES = {13: ec.SECP256R1(), 14: ec.SECP384R1()}
_RSA_FIELDS = ("prime1", "prime2", "privateexponent", "exponent1", "exponent2", "coefficient")
_ZONE_KEY, _SECURE_ENTRY = 0x100, 0x1
_FIX = "make a pair with dnssec-keygen -a ECDSAP256SHA256 ZONE"


class Key(NamedTuple):
    owner: str
    public: DNSKEY
    private: Any

    @property
    def signs_keys(self) -> bool:
        """A KSK, as opposed to a ZSK."""
        return bool(self.public.flags & _SECURE_ENTRY)

    def sign(self, records: Any, signer: Any, inception: int, expiration: int) -> bytes:
        """The data of an RRSIG record for a dnspython RRset."""
        policy = dns.dnssec.allow_all_policy
        signature = dns.dnssec.sign(
            records, self.private, signer, self.public, inception, expiration, policy=policy
        )
        return signature.to_wire() or b""


def read_key(option: Directive, name: str, block: Block) -> Key | None:
    """None if a check finds no such files."""
    stem = name.removesuffix(".key") if name.endswith(".key") else name.removesuffix(".private")
    paths = [block.path(stem + suffix) for suffix in (".key", ".private")]
    public_text, private_text = (block.read_file(option, path) for path in paths)
    if public_text is None or private_text is None:
        return None
    owner, public = _read_public(public_text, str(paths[0]))
    try:
        private = _read_private(private_text, public.algorithm)
        derived = dns.dnssec.make_dnskey(private.public_key(), public.algorithm)
    except ImportError:
        reason = "the installed cryptography is too old for dnspython"
        raise lacks_extra(option, "dnssec", reason) from None
    except KeyError as error:
        raise ConfigError(str(paths[1]), 1, f"the field {error} is missing", _FIX) from None
    except (ValueError, UnsupportedAlgorithm, dns.exception.DNSException):
        cause = f"this is not a private key of the algorithm {public.algorithm:d}"
        raise ConfigError(str(paths[1]), 1, cause, _FIX) from None
    if derived.key != public.key:
        raise ConfigError(str(paths[1]), 1, f"this is not the private key of {paths[0]}", _FIX)
    return Key(owner, public, private)


def _read_public(text: str, file: str) -> tuple[str, DNSKEY]:
    entry = next((entry for entry in read_entries(text, file) if entry.words), None)
    if entry is None or "DNSKEY" not in map(str.upper, entry.words[1:4]):
        raise ConfigError(file, entry.line if entry else 1, "there is no DNSKEY record", _FIX)
    try:
        record = parse_record(" ".join(entry.words))
    except ValueError as error:
        raise ConfigError(file, entry.line, str(error)) from None
    key = cast(DNSKEY, dns.rdata.from_wire("IN", "DNSKEY", record.rdata, 0, len(record.rdata)))
    if key.algorithm not in (*_RSA, *_CURVES, 15, 16):
        raise ConfigError(
            file, entry.line, f"the algorithm {key.algorithm:d} is not supported", _FIX
        )
    if not key.flags & _ZONE_KEY:
        raise ConfigError(file, entry.line, "this is not a zone key", _FIX)
    return record.name.lower(), key


def _read_private(text: str, algorithm: int) -> Any:
    lines = (line.partition(":") for line in text.splitlines())
    fields = {name.strip().lower(): value for name, _, value in lines}

    def number(name: str) -> int:
        return int.from_bytes(base64.b64decode(fields[name]))

    if algorithm in _RSA:
        p, q, d, dmp1, dmq1, iqmp = map(number, _RSA_FIELDS)
        public = rsa.RSAPublicNumbers(number("publicexponent"), number("modulus"))
        return rsa.RSAPrivateNumbers(p, q, d, dmp1, dmq1, iqmp, public).private_key()
    if algorithm in _CURVES:
        return ec.derive_private_key(number("privatekey"), _CURVES[algorithm])
    seed = base64.b64decode(fields["privatekey"])
    if algorithm == 15:
        return ed25519.Ed25519PrivateKey.from_private_bytes(seed)
    return ed448.Ed448PrivateKey.from_private_bytes(seed)
