"""Findings as text, JSON, SARIF 2.1.0, and the annotations of GitHub Actions."""

import os
from pathlib import Path
from urllib.parse import quote

from corepy import VERSION, printable

from .. import terminal
from ..causes.cause import Cause
from ..sources.facts import Facts
from .severity import CODES, ERROR, severity


def show(facts: Facts, findings: list[Cause], ignored: int, form: str) -> None:
    for warning in dict.fromkeys(facts.warnings):
        terminal.say(warning, err=True)
    if form == "json":
        causes = [
            x.as_json() | {"severity": severity(x), "name": x.name, "cause": x.reason}
            for x in findings
        ]
        unchecked = facts.not_checked
        terminal.print_json({"findings": causes, "unchecked": unchecked, "ignored": ignored})
        return
    if form == "sarif":
        terminal.print_json(_sarif(facts, findings))
    for cause in findings:
        if form == "github":
            terminal.say(_github(facts, cause))
        elif form == "text":
            said = (cause.place, cause.code, cause.object, cause.message)
            level = f"[{severity(cause)}]", "red" if severity(cause) == ERROR else "yellow"
            terminal.say(": ".join(str(x) for x in said if x), " ", level)
            terminal.paragraph(("  fix: ", "green"), cause.fix, 7)
    for note in facts.not_checked if facts.live else ():
        terminal.paragraph("could not check: ", note, err=True)


def _sarif(facts: Facts, findings: list[Cause]) -> dict[str, object]:
    rules = [
        {"id": code, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for code, (level, text) in CODES.items()
    ]
    driver = {"name": "corepy", "version": VERSION, "rules": rules}
    results = [
        {
            "ruleId": cause.code,
            "level": severity(cause),
            "message": {"text": _text(facts, cause)},
            "locations": [_location(facts, cause)],
        }
        for cause in findings
    ]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _location(facts: Facts, cause: Cause) -> dict[str, object]:
    location: dict[str, object] = {"logicalLocations": [{"fullyQualifiedName": cause.object}]}
    if source := _source(facts, cause):
        path, line = source
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        region = {"startLine": line}
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": region}
    return location


def _github(facts: Facts, cause: Cause) -> str:
    properties = {"title": cause.code}
    if source := _source(facts, cause):
        properties = {"file": source[0].as_posix(), "line": str(source[1])} | properties
    said = ",".join(f"{key}={_escaped(value, '%,:')}" for key, value in properties.items())
    return f"::{severity(cause)} {said}::{_escaped(_text(facts, cause), '%')}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(x):02X}" if x in special else x for x in printable(text))


def _text(facts: Facts, cause: Cause) -> str:
    text = f"{cause.object}: {cause.message}. Fix: {cause.fix}"
    return f"{cause.place}: {text}" if cause.place and cause.place.file in facts.rendered else text


def _source(facts: Facts, cause: Cause) -> tuple[Path, int] | None:
    """The file to mark, from the working folder. For rendered text, it is what was rendered."""
    if (place := cause.place) is None:
        return None
    marker = facts.rendered.get(place.file)
    path, line = (marker, 1) if marker else (Path(place.file), place.line)
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path), line
