"""Reading objects. Nothing checks a manifest's fields, so one of the wrong type is absent."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
Place = tuple[str, str]
"""A namespace and a name."""


def values(item: object, path: str) -> Iterator[Any]:
    """All that a dotted path leads to, through any lists on the way."""
    if isinstance(item, list):
        for member in item:
            yield from values(member, path)
    elif not path:
        if item is not None:
            yield item
    elif isinstance(item, dict):
        name, _, rest = path.partition(".")
        yield from values(item.get(name), rest)


def texts(item: object, *paths: str) -> list[str]:
    return [found for path in paths for found in values(item, path) if found and type(found) is str]


def text(item: object, path: str) -> str:
    return next(iter(texts(item, path)), "")


def mapping(item: object, path: str) -> dict[str, str]:
    found = next(values(item, path), None)
    return {key: str(value) for key, value in found.items()} if isinstance(found, dict) else {}


def annotation(item: Json, name: str) -> str:
    return mapping(item, "metadata.annotations").get(name, "")


def place(item: Json) -> Place:
    return item["metadata"].get("namespace") or "", item["metadata"]["name"]


def referred(reference: object, item: Json) -> Place:
    """A reference without a namespace means that of the object that holds it."""
    return text(reference, "namespace") or place(item)[0], text(reference, "name")


def service_host(namespace: str, name: str) -> str:
    """The name of a Service in any cluster domain."""
    return f"{name}.{namespace}.svc."


def title(item: Json) -> str:
    return "{} {}/{}".format(item["kind"], *place(item))
