"""The texts that a pod's programs are given: variables, arguments and ConfigMaps. No Secrets."""
# ruff: noqa: RUF012 - msgspec copies an empty default for each instance

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import field

from corepy.kube.model import FieldPath, Object, Other
from corepy.kube.model.base import Part
from corepy.kube.model.pods import Scalar, text_of

from ..causes.clients import DnsClient
from ..causes.pods.readiness import expanded
from ..sources.facts import Facts
from .mentions import Mention, mentions

_COREFILE = re.compile(r"Corefile|^core(?:dns|py)\b")
"""In a ConfigMap's name or key. A DNS server serves those names, and does not look them up."""
_PORT_FLAG = re.compile(r"(?<!\S)--?([\w.-]*port)[= ](\d+)")


class _Key(Part):
    key: str = ""


class _ConfigMapUse(Part):
    name: str = ""
    key: str = ""
    items: list[_Key] = []


class _FieldRef(Part):
    field_path: str = ""


class _Source(Part):
    """Of a variable, of several, or of a volume."""

    config_map_key_ref: _ConfigMapUse | None = None
    config_map_ref: _ConfigMapUse | None = None
    config_map: _ConfigMapUse | None = None
    field_ref: _FieldRef = field(default_factory=_FieldRef)
    prefix: str = ""
    projected: "_Source | None" = None
    sources: "list[_Source]" = []


class _Variable(Part):
    name: str = ""
    value: Scalar = None
    value_from: _Source = field(default_factory=_Source)


class _Container(Part):
    command: list[Scalar] = []
    args: list[Scalar] = []
    env: list[_Variable] = []
    env_from: list[_Source] = []


class _Spec(Part):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    volumes: list[_Source] = []


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """A host name, and the field that holds it."""

    mention: Mention
    item: Object
    path: FieldPath
    expanded: bool = False
    """The name is not written there in full, but comes from variables."""
    only_port: bool = False
    """The name is judged where it is written."""


class Settings:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._maps = facts.config_maps
        self._data: dict[str, dict[str, str]] = {}
        self._references: dict[tuple[str, str], list[Reference]] = {}
        self._ports: dict[str, dict[str, str]] = {}
        """For each ConfigMap, its values as `Mention.with_port_among` takes them."""
        self._used: set[str] = set()

    def of(self, client: DnsClient) -> Iterator[Reference]:
        assert client.item
        spec = self._facts.read(client.item, client.spec_path, _Spec) or _Spec()
        for name, group in (
            ("containers", spec.containers),
            ("initContainers", spec.init_containers),
        ):
            for index, container in enumerate(group):
                found = list(
                    self._of_container(client, container, (*client.spec_path, name, index))
                )
                written = {(x.mention.host, x.mention.port) for x in found if not x.expanded}
                hosts = {host for host, _ in written}
                for each in found:
                    host, port = each.mention.host, each.mention.port
                    if not (each.expanded and host in hosts):
                        yield each
                    elif port and (host, port) not in written:
                        guess = replace(each.mention, port_is_sure=False)
                        yield replace(each, mention=guess, only_port=True)
        for volume in spec.volumes:
            for source in volume.projected.sources if volume.projected else [volume]:
                item, data = self._open(client, source.config_map)
                wanted = [x.key for x in source.config_map.items] if source.config_map else []
                for key in wanted or data:
                    yield from self._in_map(item, key)

    def of_unused_maps(self) -> Iterator[Reference]:
        """Of the ConfigMaps that no client so far has named. A program may read them by the API."""
        for item in self._maps.values():
            if item.key not in self._used:
                for key in self._data_of(item):
                    yield from self._in_map(item, key)

    def _of_container(
        self, client: DnsClient, container: _Container, path: FieldPath
    ) -> Iterator[Reference]:
        assert client.item
        values: dict[str, str] = {}
        shared: dict[str, tuple[Other | None, str]] = {}
        for source in container.env_from:
            item, data = self._open(client, source.config_map_ref)
            values |= {source.prefix + key: text for key, text in data.items()}
            shared |= {source.prefix + key: (item, key) for key in data}
        beside = {name.lower(): text for name, text in values.items()}
        beside |= {x.name.lower(): text_of(x.value) for x in container.env}
        for index, variable in enumerate(container.env):
            name, source = variable.name, variable.value_from
            shared.pop(name, None)
            if isinstance(variable.value, str):
                values[name] = expanded(variable.value, values)
                where = (*path, "env", index, "value")
                for mention in mentions(values[name], name):
                    mention = mention.with_port_among(beside)
                    is_made = mention.host not in variable.value.lower()
                    yield Reference(mention, client.item, where, is_made)
            elif source.field_ref.field_path == "metadata.namespace":
                values[name] = client.namespace
            elif use := source.config_map_key_ref:
                item, data = self._open(client, use)
                shared[name], values[name] = (item, use.key), data.get(use.key, f"$({name})")
            else:
                values.pop(name, None)
        for item, key in shared.values():
            yield from self._in_map(item, key)
        for name, words in (("command", container.command), ("args", container.args)):
            flags = dict(_PORT_FLAG.findall(" ".join(map(text_of, words)).lower()))
            for index, word in enumerate(words):
                flag = str(words[index - 1]) if index else ""
                key = flag.lstrip("-") if re.fullmatch(r"--?[\w.-]+", flag) else ""
                for mention in mentions(expanded(str(word), values), key):
                    where = (*path, name, index)
                    mention = replace(mention, key=mention.key.lstrip("-")).with_port_among(flags)
                    is_made = mention.host not in str(word).lower()
                    yield Reference(mention, client.item, where, is_made)

    def _open(
        self, client: DnsClient, use: _ConfigMapUse | None
    ) -> tuple[Other | None, dict[str, str]]:
        if use is None or (item := self._maps.get(f"{use.name}.{client.namespace}")) is None:
            return None, {}
        self._used.add(item.key)
        return item, self._data_of(item)

    def _data_of(self, item: Other) -> dict[str, str]:
        if item.key not in self._data:
            data = self._facts.read(item, ("data",), dict[str, Scalar]) or {}
            self._data[item.key] = {key: x for key, x in data.items() if isinstance(x, str)}
            self._ports[item.key] = {key.lower(): text_of(x) for key, x in data.items()}
        return self._data[item.key]

    def _in_map(self, item: Other | None, key: str) -> list[Reference]:
        if item is None or _COREFILE.search(f"{item.name} {key}"):
            return []
        if (item.key, key) not in self._references:
            found = mentions(self._data_of(item).get(key, ""), key)
            beside = self._ports[item.key]
            found = tuple(x if x.in_file else x.with_port_among(beside) for x in found)
            self._references[item.key, key] = [Reference(x, item, ("data", key)) for x in found]
        return self._references[item.key, key]
