"""corepy.yaml, the settings that a project checks in. docs/install.md describes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from corepy import ConfigError, suggest

from ...errors import CommandError
from ..rules import fault_spec, named, record_spec
from .settings import Given, image_name, read_file, read_plugins, secret_name, variable

NAME, VERSION = "corepy.yaml", 1
_MAX_DEPTH = 16


def find_project_file() -> Path | None:
    """In this folder, or above it within the same Git repository."""
    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    paths = (Path(*[".."] * steps, NAME) for steps in range(top + 1))
    return next((path for path in paths if path.is_file() and not _is_manifest(path)), None)


def _is_manifest(path: Path) -> bool:
    return any(line.startswith("apiVersion:") for line in read_file(path).splitlines())


def read_project_file(path: Path) -> Given:
    text = read_file(path)
    try:
        _check_size(text, path)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        fix = "indent with spaces, and quote text that has ': ' in it or begins with * or @"
        cause = f"this is not YAML: {error.problem}"
        raise ConfigError(str(path), mark.line + 1 if mark else 1, cause, fix) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(str(path), line, "this has a control character", "remove it") from None
    return _Reader(path).read(root)


def _check_size(text: str, path: Path) -> None:
    """Aliases and deep nesting could make a small file take for ever."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            raise ConfigError(str(path), line, "aliases are not read", "quote text that has a *")
        if depth > _MAX_DEPTH:
            raise ConfigError(str(path), line, f"this is nested more than {_MAX_DEPTH} deep")


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._origins: dict[tuple[str, str], str] = {}
        self._private: set[str] = set()

    def read(self, root: yaml.Node | None) -> Given:
        readers: dict[str, tuple[str, Callable[[yaml.Node], Any]]] = {
            "version": ("version", self._version),
            "plugins": ("plugins", self._plugins),
            "add": ("added", lambda node: self._each(node, self._line)),
            "corefile": ("corefile", self._corefile),
            "replicas": ("replicas", self._replicas),
            "ingress": ("ingress", self._switch),
            "base-image": ("base_image", lambda node: image_name(_text(node))),
            "env": ("env", self._variables),
            "secret-env": ("secret_env", self._secrets),
            "secret-files": ("secret_files", self._secrets),
            "records": ("records", lambda node: self._each(node, lambda x: record_spec(_value(x)))),
            "faults": ("faults", lambda node: self._each(node, lambda x: fault_spec(_value(x)))),
        }
        given: Given = {}
        for word, (key, node) in self._mapping(root).items() if root else ():
            with self._blaming(key):
                if word not in readers:
                    raise ValueError(f"unknown key {word!r:.80}; {suggest(word, readers)}")
            if not _is_null(node):
                with self._blaming(node, f"{word}: "):
                    given[readers[word][0]] = readers[word][1](node)
        given.pop("version", None)
        given["rules"] = named(given.pop("records", ()), given.pop("faults", ()))
        return given | {"origins": self._origins, "private": frozenset(self._private)}

    @contextmanager
    def _blaming(self, node: yaml.Node, lead: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, CommandError, yaml.YAMLError) as error:
            cause = lead + str(getattr(error, "problem", error))
            raise ConfigError(str(self._path), node.start_mark.line + 1, cause) from None

    def _mapping(self, node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        pairs = {}
        with self._blaming(node):
            if not isinstance(node, yaml.MappingNode):
                raise ValueError("this is not a mapping; write lines of the form KEY: VALUE")
        for key, value in node.value:
            with self._blaming(key):
                if (word := _text(key)) in pairs:
                    raise ValueError(f"{word!r:.80} is given twice; join the two")
            pairs[word] = key, value
        return pairs

    def _each(self, node: yaml.Node, read: Callable[[yaml.Node], Any]) -> tuple[Any, ...]:
        if not isinstance(node, yaml.SequenceNode):
            raise ValueError("this is not a list; put each entry behind a dash")
        found = []
        for entry in node.value:
            with self._blaming(entry):
                found.append(read(entry))
        return tuple(found)

    def _version(self, node: yaml.Node) -> None:
        if _value(node) != VERSION:
            raise ValueError(f"this corepy reads version {VERSION}; use a newer one")

    def _file(self, node: yaml.Node) -> Path:
        path = self._path.parent / _text(node)
        if not path.is_file():
            raise ValueError(f"there is no file {path}; a path begins in the folder of this file")
        return path

    def _plugins(self, node: yaml.Node) -> dict[str, bytes]:
        paths = self._each(node, self._file)
        self._origins |= {("plugin", path.name): str(path) for path in paths}
        return read_plugins(paths)

    def _line(self, node: yaml.Node) -> str:
        self._origins["added", _text(node)] = f"{self._path}:{node.start_mark.line + 1}"
        return _text(node)

    def _corefile(self, node: yaml.Node) -> str:
        self._origins["corefile", ""] = str(self._file(node))
        return read_file(self._file(node))

    def _replicas(self, node: yaml.Node) -> int:
        if type(count := _value(node)) is not int or not 0 < count < 2**31:
            raise ValueError("write a whole number, from 1 on")
        return count

    def _switch(self, node: yaml.Node) -> bool:
        if not isinstance(value := _value(node), bool):
            raise ValueError("write true or false")
        return value

    def _secrets(self, node: yaml.Node) -> tuple[str, ...]:
        return self._each(node, lambda entry: secret_name(_text(entry)))

    def _variables(self, node: yaml.Node) -> dict[str, str]:
        values = {}
        for name, (key, value) in self._mapping(node).items():
            with self._blaming(key):
                values[name] = variable(name, None if _is_null(value) else _text(value))
            self._private.update([name] if _is_null(value) else [])
        return values


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _text(node: yaml.Node) -> str:
    """As it is written: YAML would make False of `no`, and 8 of `010`."""
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("this is not text; put it in quotes")
    return str(node.value)


def _value(node: yaml.Node) -> Any:
    return yaml.SafeLoader("").construct_document(node)
