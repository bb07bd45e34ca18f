"""Add lines to a Corefile and take them out again, leaving every other byte alone."""

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator

from corepy import ConfigError, Directive, ServerBlock, parse_corefile

MARK = " # added by corepy install"
_WORD = re.compile(r'#.*|"(?:[^"\\]|\\.)*"|[^\s#]+')
_ADDED = re.compile(rf"^.*{MARK}\r?(\n|\Z)", re.MULTILINE)


def without_added_lines(text: str) -> str:
    return _ADDED.sub("", text)


def without_directives(text: str, directives: list[Directive]) -> str:
    """Each goes with its options. Braces of the enclosing block that share its lines stay."""
    lines = text.split("\n")
    places = {(use.line, use.last_line, use.name) for use in directives}  # a snippet's only once
    for first, last, name in sorted(places, reverse=True):
        span = "\n".join(lines[first - 1 : last])
        words = [word for word in _WORD.finditer(span) if not word[0].startswith("#")]
        starts = (at for at, word in enumerate(words) if word[0].strip('"') == name)
        if (start := next(starts, None)) is None:
            cause = f"{name} is written as a variable"
            raise ConfigError(directives[0].file, first, cause)
        depth, end = 0, len(span)
        for word in words[start:]:
            depth += (word[0] == "{") - (word[0] == "}")
            if depth < 0:
                end = word.start()
                break
        rest = span[: words[start].start()] + span[end:]
        lines[first - 1 : last] = [rest] if rest.strip() else []
    return "\n".join(lines)


def renumbered(message: str, path: str, text: str) -> str:
    """A message about `text`, with each PATH:LINE counted as if no line had been added."""

    def replace(match: re.Match[str]) -> str:
        above = text.split("\n")[: int(match[1]) - 1]
        return f"{path}:{int(match[1]) - sum(MARK in line for line in above)}"

    return re.sub(rf"{re.escape(path)}:(\d+)", replace, message)


def without_loading(text: str, files: Collection[str]) -> str:
    """Comment out `python` lines that load only these files, from where their author has them."""

    def replace(match: re.Match[str]) -> str:
        names = {posixpath.basename(word.strip('"')) for word in match[2].split()}
        shipped = names and all(fnmatch.filter(files, name) for name in names)
        return f"{match[1]}# {match[0].lstrip()}" if shipped else match[0]

    return re.sub(r"^([ \t]*)python[ \t]+([^#{}\n]+)(?=#|$)", replace, text, flags=re.MULTILINE)


def with_directive(path: str, text: str, directive: str, *, repeatable: bool = False) -> str:
    """Add a directive to each block of the file itself: imported files are not ours to edit."""
    name = directive.split()[0]
    # From the last block up, so that the line numbers of those still to do stay true.
    for index, block in reversed(list(enumerate(_blocks(path, text)))):
        if block.file != path or (_uses(block, name) and not repeatable):
            continue
        attempts = list(_insertions(text.split("\n"), block, f"    {directive}{MARK}"))
        if len(attempts) > 1:
            wanted = [*_shape(block), directive.split()]
            attempts = [attempt for attempt in attempts if _is(path, attempt, index, wanted)]
        if not attempts:
            cause = f"there is no place for {name} in this block"
            raise ConfigError(path, block.line, cause, "put its } on a line of its own")
        text = attempts[0]
    return text


def _is(path: str, text: str, index: int, shape: list[list[str]]) -> bool:
    try:
        return _shape(_blocks(path, text)[index]) == shape
    except (ConfigError, IndexError):
        return False


def _insertions(lines: list[str], block: ServerBlock, added: str) -> Iterator[str]:
    """Places at the block's end. Only the parser can tell which } is not in a quote or comment."""
    if not block.last_line:
        for end in ([], [f"}}{MARK}"]):  # a block may lack its last }, which it then needs
            yield "\n".join([*(lines if lines[-1] else lines[:-1]), added, *end, ""])
        return
    above, (closing, *below) = lines[: block.last_line - 1], lines[block.last_line - 1 :]
    for brace in re.finditer("}", closing):
        left, right = closing[: brace.start()], closing[brace.start() :]
        middle = [left.rstrip(), added, right] if left.strip() else [added, closing]
        yield "\n".join([*above, *middle, *below])


def _blocks(path: str, text: str) -> list[ServerBlock]:
    return parse_corefile(path, text, checking=True).blocks


def _uses(block: ServerBlock, name: str) -> bool:
    return any(directive.name == name for directive in block.directives)


def _shape(block: ServerBlock) -> list[list[str]]:
    return [block.keys, *([directive.name, *directive.args] for directive in block.directives)]
