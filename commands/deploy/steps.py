"""One write to a cluster, said as how an object should be, so that it can be made again."""

import difflib
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import yaml

from corepy import hide_secrets
from corepy.kube import ApiError
from corepy.kube.discovery import SERVER, DnsDeployment

from ..cluster import API_VERSIONS, Cluster, Object, Ref
from ..errors import CommandError

OURS = {"app.kubernetes.io/managed-by": "corepy"}
LABELS = OURS | {SERVER: "up"}
FRAME = ("apiVersion", "kind", "metadata")
WHEELS = "corepy-wheels-"
"""The names of the ConfigMaps with wheels begin so. Only their metadata is ever read."""
_ATTEMPTS = 10


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def has_wheels(ref: Ref) -> bool:
    return ref.kind == "ConfigMap" and ref.name.startswith(WHEELS)


async def read(cluster: Cluster, ref: Ref) -> Object | None:
    return await cluster.get(ref, metadata_only=has_wheels(ref))


class Step(NamedTuple):
    ref: Ref
    edit: Callable[[Object | None], Object | None]
    """From the object as it is now to how it should be. None is no object."""
    quiet: bool = False
    """Its content is not worth showing."""

    async def take(self, cluster: Cluster, *, dry_run: bool = False) -> None:
        for _ in range(_ATTEMPTS):
            old = await read(cluster, self.ref)
            try:
                if (new := self.edit(old)) != old:
                    await cluster.write(self.ref, old, new, dry_run=dry_run)
                return
            except ApiError as error:
                if error.status != 409:
                    raise CommandError(f"cannot change {self.ref}: {error}") from None
        raise CommandError(f"something else keeps changing {self.ref}; try again")


async def take_all(cluster: Cluster, steps: Iterable[Step], *, dry_run: bool = False) -> None:
    for step in steps:
        if not (dry_run and has_wheels(step.ref)):  # The plugins' ConfigMap tries the same right.
            await step.take(cluster, dry_run=dry_run)


def is_ours(stored: Object) -> bool:
    return bool(OURS.items() <= stored["metadata"].get("labels", {}).items())


async def describe(cluster: Cluster, steps: Iterable[Step], *, diffs: bool = True) -> list[str]:
    lines: list[str] = []
    planned: dict[Ref, Object | None] = {}
    wheels: Counter[str] = Counter()
    for step in steps:
        old = planned[step.ref] if step.ref in planned else await read(cluster, step.ref)
        planned[step.ref] = new = step.edit(old)
        if new == old:
            continue
        verb = "delete" if not new else "change" if old else "create"
        if has_wheels(step.ref):
            wheels[verb] += 1
            continue
        lines.append(f"{verb} {step.ref}")
        if new and diffs and not step.quiet:
            changes = list(difflib.unified_diff(_lines(old), _lines(new), n=2, lineterm=""))
            lines += ["  ..." if line[0] == "@" else f"  {line}" for line in changes[3:]]
    return lines + [f"{verb} {n} ConfigMaps {WHEELS}*, with wheels" for verb, n in wheels.items()]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        is_script = tag.endswith(":str") and value.count("\n") > 10
        return super().represent_scalar(tag, "(a script)" if is_script else value, style)


def _lines(item: Object | None) -> list[str]:
    """YAML, but for a ConfigMap's files, which are shown as they are."""
    shown = {key: value for key, value in (item or {}).items() if key not in (*FRAME, "status")}
    files = shown.pop("data", {})
    lines = yaml.dump(shown, Dumper=_Dumper).splitlines() if shown else []
    for name, text in sorted(files.items()):
        # A secret is known by the lines around it, which a diff may leave out.
        lines += [f"{name}: |", *(f"  {line}" for line in hide_secrets(text).splitlines())]
    return lines


def put(ref: Ref, body: Object, *, quiet: bool = False) -> Step:
    is_definition = ref.kind == "CustomResourceDefinition"

    def edit(old: Object | None) -> Object:
        if old and ((has_wheels(ref) or _contains(old, body)) if is_ours(old) else is_definition):
            return old
        if old and not is_ours(old):
            raise CommandError(f"{ref} exists, and corepy up did not make it; rename or delete it")
        frame = {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind}
        metadata = old["metadata"] if old else {"name": ref.name, "labels": LABELS}
        return frame | {"metadata": metadata} | body

    return Step(ref, edit, quiet=quiet or is_definition or ref.kind == "Secret")


def put_back(ref: Ref, earlier: Object) -> Step:
    body = {key: value for key, value in earlier.items() if key not in (*FRAME, "status")}
    return Step(ref, lambda now: now and now | body)


def remove(ref: Ref) -> Step:
    return Step(ref, lambda old: None if old and is_ours(old) else old)


def scale(target: DnsDeployment, replicas: int) -> Step:
    def edit(old: Object | None) -> Object:
        if old is None:
            raise CommandError(f"{target.ref} was deleted meanwhile")
        return old | {"spec": old["spec"] | {"replicas": replicas}}

    return Step(target.ref, edit)


def _contains(stored: Any, wanted: Any) -> bool:
    """The API server adds defaults to what it is given, and leaves out empty values."""
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(_contains(stored.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(stored) == len(wanted) and all(map(_contains, stored, wanted))
    return bool(stored == wanted or (stored is None and not wanted))
