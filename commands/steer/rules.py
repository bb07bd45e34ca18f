"""The overrides and faults that are in force, over all replicas, whatever put them there."""

import json
from collections import Counter
from typing import Any

from corepy import format_duration
from corepy.control.fault import SPANS

from .. import terminal
from ..cluster.control import Servers

Rule = dict[str, Any]

_NOT_WORDS = ("name", "record", "object", "hits", "servers", "seconds_left")
_OF_A_COPY = ("id", "server", "hits", "seconds_left")


def merged(items: list[Rule], namespace: str | None, *, with_ids: bool = False) -> list[Rule]:
    """Of those that act on a namespace: one rule for its copies, with the sum of their hits."""
    rules: dict[tuple[str, int], Rule] = {}
    seen = Counter[tuple[str, str]]()
    for item in items:
        fields = {word: v for word, v in item.items() if word not in _OF_A_COPY}
        key = json.dumps(fields, sort_keys=True)
        seen[key, item["server"]] += 1
        rule = rules.setdefault((key, seen[key, item["server"]]), fields | {"servers": []})
        rule["servers"].append(item["server"])
        if with_ids:
            rule.setdefault("ids", {})[item["server"]] = item["id"]
        if "seconds_left" in item:
            rule["seconds_left"] = max(rule.get("seconds_left", 0), item["seconds_left"])
        if "hits" in item:
            rule["hits"] = rule.get("hits", 0) + item["hits"]
    return [x for x in rules.values() if not namespace or x.get("namespace") in (None, namespace)]


def list_rules(servers: Servers, items: list[Rule], kind: str, output: str) -> None:
    print_rules(rules := merged(items, servers.namespace), output)
    if not rules and output == "text":
        servers.say_nothing_found(kind)


def print_rules(rules: list[Rule], output: str) -> None:
    if output == "json":
        terminal.print_json(rules)
    else:
        for rule in rules:
            terminal.say(describe(rule))


def describe(rule: Rule) -> str:
    words = [rule.get("record") or f"name {rule.get('name', '*')}"]
    for word, value in rule.items():
        if word not in _NOT_WORDS and value not in (None, []) and value is not False:
            words.append(word if value is True else f"{word} {_value(word, value)}")
    notes = [f"object {rule['object']}"] if "object" in rule else []
    if "hits" in rule:
        notes.append(f"{rule['hits']} hit{'s' * (rule['hits'] != 1)}")
    return " ".join(words) + (f"  ({'; '.join(notes)})" if notes else "")


def _value(word: str, value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    if word in SPANS and isinstance(value, int | float):
        return format_duration(value)
    return json.dumps(value) if isinstance(value, dict) else str(value)
