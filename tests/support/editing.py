"""Checking a Corefile, and waiting for an edited file to take effect, within a test's process."""

import asyncio

import pytest

from corepy import ConfigError, load_configuration


def warnings_of(corefile):
    """What `corepy check` warns of."""
    return load_configuration("Corefile", corefile, checking=True).warnings


def refusal_of(corefile):
    """Why `corepy check` refuses it."""
    with pytest.raises(ConfigError) as refusal:
        warnings_of(corefile)
    return str(refusal.value)


async def until_answered(server, name, values, type="A", **how):
    async with asyncio.timeout(30):
        while (await server.ask(name, type, **how)).values != values:
            await asyncio.sleep(0.01)


async def until_logged(caplog, text):
    async with asyncio.timeout(30):
        while text not in caplog.text:
            await asyncio.sleep(0.01)


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
"""Ways in which people really save a text file."""
