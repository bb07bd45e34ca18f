"""A DNSRecord or DNSFault among the manifests is in force, or the command does not start."""

import logging
from difflib import SequenceMatcher
from pathlib import Path

from corepy import Configuration
from corepy.kube.model import Other
from corepy.kube.watch.from_manifests import ManifestFiles
from corepy_plugins.control.control import Control
from corepy_plugins.control.crds import API_VERSION
from corepy_plugins.control.objects.specs import EVERY_NAMESPACE
from corepy_plugins.control.objects.tracker import KINDS

from ... import terminal
from ...errors import CommandError

_GROUP = API_VERSION.partition("/")[0]
_ALIKE = 0.8
_QUIET = logging.Logger("second reading", logging.CRITICAL)


async def check_objects(configuration: Configuration, files: list[str], namespace: str) -> None:
    """The server has started, and has read the files."""
    inventory = await ManifestFiles([Path(x) for x in files], namespace, _QUIET).load()
    for item in (item for group in inventory.others.values() for item in group):
        if problem := _misspelling(item):
            raise CommandError(f"{item.kind} {item.name}".strip() + f" is not in force: {problem}")
    for loaded in configuration.find_all(Control)[0].loaded_objects():
        title = f"{loaded.document['kind']} {loaded.key}"
        if loaded.problem:
            raise CommandError(f"{title} is not in force: {loaded.problem[1]}")
        spec, home = loaded.document["spec"], loaded.document["metadata"]["namespace"]
        target = spec.get("namespace") or (namespace if home == EVERY_NAMESPACE else home)
        if target != namespace:
            terminal.warn(f"{title} does not act on the command; for that, add -n {target}")
        elif spec.get("podSelector"):
            terminal.warn(f"{title} has a podSelector, and the command's Pod has no labels")


def _misspelling(item: Other) -> str | None:
    group = item.api_version.partition("/")[0]
    kind = next((kind for kind in KINDS if _alike(item.kind, kind)), None)
    # Other products have a DNSRecord too, each in a group of its own.
    if group != _GROUP and not (kind and ("." not in group or _alike(group[:6], "corepy"))):
        return None
    if item.api_version != API_VERSION or item.kind not in KINDS:
        return f"write apiVersion: {API_VERSION} and kind: {kind or ' or '.join(KINDS)}"
    return None if item.name else "it has no metadata.name"


def _alike(written: str, meant: str) -> bool:
    return SequenceMatcher(None, written[:100].lower(), meant.lower()).ratio() >= _ALIKE
