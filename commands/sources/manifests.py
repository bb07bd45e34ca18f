"""Reading what -f names: files, folders, standard input, Kustomize folders and Helm charts."""

import sys
from collections.abc import Sequence
from pathlib import Path

from corepy import ConfigError, decode_text, read_text, run_at_once
from corepy.kube.manifests import render
from corepy.kube.manifests.decode import Losses
from corepy.kube.manifests.derive import derive
from corepy.kube.manifests.files import SUFFIXES, is_folder
from corepy.kube.model import Object

from .charts import Release
from .facts import Facts
from .folders import Application, Finder, identity

_MAX_INPUT = 64 << 20


def find_applications(names: Sequence[str], finder: Finder) -> list[Application]:
    """What several -f name is applied together, except a folder that holds several applications."""
    together, apart = Application(), list[Application]()
    for name in dict.fromkeys(names):
        group = [each for each in _read(name, finder) if each.items or each.incomplete]
        main = [each for each in group if not each.unlisted]
        if len(main) == 1:
            together += main[0]
        # What a chart that does not render would have made is missing from the others.
        together.incomplete |= not main and bool(finder.omissions.unread)
        apart += (each for each in group if each.unlisted or len(main) > 1)
    found = [together, *apart]
    if not any(each.items for each in found):  # As when the command before a pipe has failed.
        if finder.omissions.unread:
            return []
        fix = f"in a folder, only {', '.join(SUFFIXES)} files are read"
        name = "stdin" if names[0] == "-" else names[0]
        raise ConfigError(name, 0, "there is no object in it", fix if is_folder(Path(name)) else "")
    return [each for each in found if each.items]


def _read(name: str, finder: Finder) -> list[Application]:
    """A file that is named must be a manifest, so a fault in it ends the command."""
    path = Path(name)
    if name == "-":
        name, text = (
            "stdin",
            decode_text(sys.stdin.buffer.read(_MAX_INPUT + 1), "stdin", _MAX_INPUT),
        )
    elif is_folder(path):
        return finder.in_folder(path)
    elif render.is_marker(path):
        return finder.rendered([path])
    else:
        try:
            text = read_text(path)
        except OSError as error:
            cause = f"cannot read the manifests: {error.strerror}"
            raise ConfigError(name, 0, cause, "check the path and its permissions") from None
    found = finder.in_text(text, name, losses := Losses(lenient=True))
    if losses.faults:
        raise losses.faults[0]
    found.texts[name] = text
    found.release = Release() if "\n# Source: " in text else None  # As Helm prints.
    return [found]


def facts_of(application: Application, items: list[Object], namespace: str, given: bool) -> Facts:
    """`namespace` is for the items that name none. Raises ConfigError."""
    inventory = run_at_once(derive(items, namespace))
    facts = Facts(inventory, namespace, given, texts=application.texts)
    facts.rendered, facts.incomplete = application.rendered, application.incomplete
    names = [*filter(None, map(identity, application.items))]
    facts.services_nearby = application.nearby
    facts.release, facts.has_variants = application.release, len(set(names)) < len(names)
    return facts


def read_manifests(names: Sequence[str], namespace: str | None) -> Facts:
    """All the applications as one cluster. Raises ConfigError."""
    finder, makers = Finder(namespace or "default"), dict[tuple[str, str], Path]()
    found, omissions = find_applications(names, finder), finder.omissions
    if not found:
        raise omissions.unread[0]
    for each in found:
        for marker in each.rendered.values() if len(each.rendered) == 1 else ():
            render.refuse_variants(each.items, marker.parent, makers)
    unlisted = {x.origin.file for each in found if each.unlisted for x in each.items if x.origin}
    whole = sum((each for each in found if not each.unlisted), Application())
    facts = facts_of(whole, whole.items, namespace or "default", namespace is not None)
    facts.incomplete = bool(omissions.unread)
    facts.unchecked += [*map(str, omissions.unread), *omissions.notes]
    facts.unchecked += [f"{file}, which no kustomization lists" for file in sorted(unlisted)]
    if facts.is_empty:
        facts.unchecked.append("the manifests hold no Service or workload")
    return facts
