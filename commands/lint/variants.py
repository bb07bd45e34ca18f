"""Judging an application that can be applied in several ways.

Its files may repeat an object, and objects without a namespace may go to any. A finding counts only
if it holds however that is decided.
"""

from collections import Counter
from collections.abc import Awaitable, Callable

from corepy.kube.model import Object, Other

from ..causes.cause import Cause
from ..sources.folders import Application, identity

Judge = Callable[[list[Object], str], Awaitable[list[Cause]]]
"""Gets the objects, of which the last of a name wins, and the namespace of those without one."""

_MOST_NAMESPACES = 3
_MOST_RIVALS = 8


async def judge_variants(application: Application, given: str | None, judge: Judge) -> list[Cause]:
    """Each repeated object is judged with its own file applied last."""
    items, layers = application.items, _layers(application.items)
    layer_of = {id(item.origin): at for at, layer in enumerate(layers) for item in layer}
    own: list[Cause] = []
    shared: list[Cause] | None = None
    for at, layer in enumerate(layers or [[]]):
        ordered = items + layer
        found = await judge(ordered, given or "default")
        for namespace in () if given else _other_namespaces(application):
            found = _common(found, await judge(ordered, namespace)) if found else []
        places = [(x, layer_of.get(id(x.item.origin)) if x.item else None) for x in found]
        mine = [cause for cause, place in places if place == at]
        rivals = (layers[:at] + layers[at + 1 :])[:_MOST_RIVALS]
        for part in _parts(layer) if mine else ():
            origins = {id(x.origin) for x in part}
            left = [x for x in mine if x.item and id(x.item.origin) in origins]
            for rival in rivals:  # The other files of its layer are with it only by chance.
                left = left and _common(left, await judge(items + rival + part, given or "default"))
            own += left
        others = [cause for cause, place in places if place is None]
        shared = others if shared is None else _common(shared, others)
    return own + (shared or [])


def _layers(items: list[Object]) -> list[list[Object]]:
    """The files that repeat an object, in groups within which nothing is repeated."""
    counts = Counter(map(identity, items))
    layers: list[tuple[list[Object], set[object]]] = []
    for part in _parts(items):
        names = {name for name in map(identity, part) if name and counts[name] > 1}
        if names:
            if (layer := next((x for x in layers if x[1].isdisjoint(names)), None)) is None:
                layers.append(layer := ([], set()))
            layer[0].extend(part)
            layer[1].update(names)
    return [objects for objects, _ in layers]


def _parts(items: list[Object]) -> list[list[Object]]:
    """The objects of each file. A file that repeats one is cut there."""
    parts: list[list[Object]] = []
    file, names = None, set[object]()
    for item in items:
        assert item.origin
        if item.origin.file != file or identity(item) in names:
            file, names = item.origin.file, set()
            parts.append([])
        parts[-1].append(item)
        names.update(filter(None, [identity(item)]))
    return parts


def _other_namespaces(application: Application) -> list[str]:
    """Those that the objects without a namespace are most likely to go to."""
    named = Counter(x.namespace for x in application.items if identity(x))
    if not named.pop("", None):
        return []
    named.update(
        x.name for x in application.items if x.kind == "Namespace" and not isinstance(x, Other)
    )
    return [x for x, _ in named.most_common(_MOST_NAMESPACES) if x != "default"]


def _common(first: list[Cause], second: list[Cause]) -> list[Cause]:
    held = {(x.code, x.place, x.name) for x in second}
    return [x for x in first if (x.code, x.place, x.name) in held]
