"""Secrets, from the Corefile and from files in the form that `tsig-keygen` writes."""

import base64
import re
from collections.abc import Iterator

from corepy import Block, ConfigError, Directive, mark_secret, normalize_name

_TOKEN = re.compile(r'(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z)|("[^"\n]*"|[{};]|[^\s{};"]+|")', re.DOTALL)
_FORM = 'write: key "NAME" { algorithm hmac-sha256; secret "BASE64"; };'


def read_secrets(directive: Directive, block: Block) -> dict[str, bytes]:
    """By key name. No error shows a secret."""
    secrets: dict[str, bytes] = {}
    for option in directive.options:
        for file, line, name, text in _definitions(option, block):
            try:
                name = normalize_name(name)
                if name in secrets:
                    raise ValueError(f"the key {name} is defined twice; keep one")
                secrets[name] = _decode(mark_secret(text))
            except ValueError as error:
                raise ConfigError(file, line, str(error)) from None
    return secrets


def _decode(text: str) -> bytes:
    try:
        secret = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        secret = b""
    if not secret:
        fix = "make one with openssl rand -base64 32"
        # Not the key's name: if the two words are swapped, that is the secret.
        raise ValueError(f"the secret of this key is not base64; {fix}")
    return secret


def _definitions(option: Directive, block: Block) -> Iterator[tuple[str, int, str, str]]:
    """File, line, name and secret."""
    if option.name == "secret":
        if len(option.args) != 2:
            raise option.error("it takes two arguments", "write: secret NAME KEY")
        yield option.file, option.line, option.args[0], option.args[1]
    elif option.name == "secrets":
        path = block.path(option.expect(1, usage="FILE")[0])
        if (text := block.read_file(option, path)) is not None:
            keys = list(_keys_in(text, str(path)))
            if not keys:
                block.warn(option, f"{path} holds no key")
            yield from keys


def _keys_in(text: str, file: str) -> Iterator[tuple[str, int, str, str]]:
    words = _words(text)
    for line, word in words:
        name, brace = (next(words, (line, ""))[1] for _ in range(2))
        if word != "key" or brace != "{":
            raise ConfigError(file, line, "this is not the start of a key", _FORM)
        secret = None
        while (field := next(words, (line, "")))[1] != "}":
            if field[1] not in ("secret", "algorithm"):
                raise ConfigError(file, field[0], "expected secret, algorithm or }", _FORM)
            value = next(words, field)[1]
            secret = value if field[1] == "secret" else secret
        if secret is None:
            raise ConfigError(file, line, "the key has no secret", _FORM)
        yield file, line, name, secret


def _words(text: str) -> Iterator[tuple[int, str]]:
    """Each with its line, without quotes, comments and semicolons."""
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[1] and token[1] != ";":
            yield line, token[1].strip('"')
