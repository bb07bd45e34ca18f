"""What the tests of watches share."""

import asyncio
import inspect

from corepy import Plugin


def watcher(api_version, kind, **options):
    class Watcher(Plugin):
        name = "watcher"

        def link(self):
            self.changes = []
            self.watch = self.block.plugin("kubernetes").watch(
                api_version, kind, on_change=lambda *pair: self.changes.append(pair), **options
            )

    return Watcher


def corefile(source="manifests .", plugins="watcher"):
    return f". {{\n{plugins}\ncache 30\nkubernetes cluster.local {{\n{source}\n}}\n}}"


def names(items):
    return [each["metadata"]["name"] for each in items]


async def until(check):
    """The first true result of `check`, which may be a coroutine function."""
    async with asyncio.timeout(30):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)


def definition(group, kind, plural=None, version="v1", scope="Namespaced"):
    """A CustomResourceDefinition that lets any field in."""
    plural = plural or f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
