"""Findings as text, JSON, SARIF 2.1.0, and the annotations of GitHub Actions."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from corepy import VERSION, ConfigError, printable
from corepy.kube.model import Place

from .. import terminal
from ..causes.cause import Cause, listed
from .severity import CODES, ERROR, severity

_TEMPLATE = re.compile(r"# Source: [^/]+/(.*)")


@dataclass
class Outcome:
    findings: list[Cause] = field(default_factory=list)
    judged: bool = False
    """There was a Service or a workload to check."""
    unread: list[ConfigError] = field(default_factory=list)
    unchecked: dict[str, None] = field(default_factory=dict)
    other_files: list[str] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)
    silenced: dict[int, Cause] = field(default_factory=dict)
    """By an annotation. The key is the finding's `id`."""
    ignored: int = 0
    rendered: dict[str, Path] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)


def show(outcome: Outcome, form: str) -> None:
    findings, unread = sorted(outcome.findings, key=_position), sorted(outcome.unread, key=str)
    for warning in outcome.warnings:
        terminal.say(warning, err=True)
    if form == "json":
        causes = [
            x.as_json() | {"severity": severity(x), "name": x.name, "cause": x.reason}
            for x in findings
        ]
        rest = {"unchecked": [*outcome.unchecked], "other_files": outcome.other_files}
        terminal.print_json(
            {"findings": causes, "unread": [*map(str, unread)], **rest, "ignored": outcome.ignored}
        )
    elif form == "sarif":
        terminal.print_json(_sarif(outcome, findings))
    for cause in findings:
        if form == "github":
            terminal.say(_github(outcome, cause))
        elif form == "text":
            said = (cause.place, cause.code, cause.object, cause.message)
            level = f"[{severity(cause)}]", "red" if severity(cause) == ERROR else "yellow"
            terminal.say(": ".join(str(x) for x in said if x), " ", level)
            terminal.paragraph(("  fix: ", "green"), cause.fix, 7)
    for note in outcome.unchecked if form != "json" else ():
        terminal.paragraph("not checked: ", note, err=True)
    if outcome.other_files and form != "json":
        terminal.paragraph("no manifests: ", listed(outcome.other_files), err=True)
    for error in unread:
        terminal.paragraph(("could not read: ", "red"), str(error), err=True)


def _position(cause: Cause) -> tuple[str, int, str]:
    place = cause.place
    return (place.file, place.line, cause.object) if place else ("", 0, cause.object)


def _sarif(outcome: Outcome, findings: list[Cause]) -> dict[str, object]:
    rules = [
        {
            "id": code,
            **dict.fromkeys(("shortDescription", "fullDescription", "help"), {"text": text}),  # noqa: RUF024
        }
        for code, text in CODES.items()
    ]
    results = [
        {
            "ruleId": cause.code,
            "level": severity(cause),
            "message": {"text": _text(outcome, cause).replace("{", "{{").replace("}", "}}")},
            "locations": [_location(outcome, cause)],
        }
        for cause in findings
    ]
    notes = [("error", str(x)) for x in outcome.unread] + [("note", x) for x in outcome.unchecked]
    invocation = {
        "executionSuccessful": not outcome.unread,
        "toolExecutionNotifications": [{"level": x, "message": {"text": y}} for x, y in notes],
    }
    driver = {"name": "corepy", "version": VERSION, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }


def _location(outcome: Outcome, cause: Cause) -> dict[str, object]:
    """GitHub refuses a result without a file, so an object of a cluster gets a made-up path."""
    path, line = _source(outcome, cause.place) or (Path("cluster", *cause.object.split()), 1)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": max(line, 1)}
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region},
        "logicalLocations": [{"fullyQualifiedName": cause.object}],
    }


def _github(outcome: Outcome, cause: Cause) -> str:
    properties = {"title": cause.code}
    if source := _source(outcome, cause.place):
        properties = {"file": source[0].as_posix(), "line": str(source[1])} | properties
    said = ",".join(f"{key}={_escaped(value, '%,:')}" for key, value in properties.items())
    return f"::{severity(cause)} {said}::{_escaped(_text(outcome, cause), '%')}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(x):02X}" if x in special else x for x in printable(text))


def _text(outcome: Outcome, cause: Cause) -> str:
    text = f"{cause.object}: {cause.message}. Fix: {cause.fix}"
    return (
        f"{cause.place}: {text}" if cause.place and cause.place.file in outcome.rendered else text
    )


def _source(outcome: Outcome, place: Place | None) -> tuple[Path, int] | None:
    """The file to mark, from the working folder. For rendered text, it is what was rendered."""
    if place is None:
        return None
    path, line = Path(place.file), place.line
    if marker := outcome.rendered.get(place.file):
        above = reversed(outcome.texts[place.file].split("\n", line)[:line])
        named = next(filter(None, map(_TEMPLATE.fullmatch, above)), None)
        template = marker.parent / named[1] if named else marker
        path, line = template if template.is_file() else marker, 1
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path), line
