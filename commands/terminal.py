"""All that the commands print.

A terminal gets colour, and a pipe gets plain lines that are never wrapped. Text stays text: it is
not read as markup, its control characters are escaped, and its secrets are hidden.
"""

import json
import shutil
import signal
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from corepy import hide_secrets, printable

from .errors import CommandError

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]
"""Text, or text and a style of rich's, such as "bold red"."""

_WIDEST_PARAGRAPH = 100


def say(*parts: Part, err: bool = False) -> None:
    """Print one line, to standard error if `err`. A line break in it is escaped."""
    stream = sys.stderr if err else sys.stdout
    plain = "".join(map(_text, parts))
    if not _is_terminal(stream):
        print(_clean(plain), file=stream, flush=True)
        return
    from rich.text import Text

    if hide_secrets(plain) != plain:  # A secret may span parts, so they lose their styles.
        parts = (plain,)
    styled = ((_clean(_text(x)), "" if isinstance(x, str) else x[1]) for x in parts)
    _console(stream).print(Text.assemble(*styled), soft_wrap=True)


def say_lines(text: str, *, err: bool = False) -> None:
    """Print text that has several lines, such as a diff or a pod's log."""
    for line in hide_secrets(text).split("\n"):
        say(line.expandtabs(), err=err)


def paragraph(lead: Part, text: str, indent: int = 2, *, err: bool = False) -> None:
    """Print prose after a label. A terminal gets it folded, and a pipe as one line for grep."""
    lines = [text]
    if _is_terminal(sys.stderr if err else sys.stdout):
        width = min(shutil.get_terminal_size().columns, _WIDEST_PARAGRAPH)
        folding = textwrap.TextWrapper(width, " " * len(_text(lead)), " " * indent)
        folding.break_long_words = folding.break_on_hyphens = False
        lines = folding.wrap(_clean(text)) or [""]
    say(lead, lines[0].lstrip(), err=err)
    for line in lines[1:]:
        say(line, err=err)


def warn(text: str) -> None:
    _complain(("warning: ", "yellow"), text)


def error(text: str) -> None:
    _complain(("error: ", "bold red"), text)


def table(
    rows: Iterable[Sequence[Part]], headings: Sequence[str] = (), indent: int = 0, err: bool = False
) -> None:
    """Print aligned columns. A row is always one line, and nothing is cut off."""
    lines = [[(heading, "bold") for heading in headings]] if headings else []
    for row in rows:
        lines.append([(_clean(_text(x)), "" if isinstance(x, str) else x[1]) for x in row])
    widths = [max(len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        while line and not line[-1][0]:
            line.pop()
        padded = [(text.ljust(widths[i] + 2), style) for i, (text, style) in enumerate(line[:-1])]
        say(" " * indent, *padded, *line[-1:], err=err)


def print_json(value: object, *, one_line: bool = False) -> None:
    print(json.dumps(without_secrets(value), indent=None if one_line else 2), flush=True)


@contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Show on standard error what is being waited for. It gives a function to change the text.

    A terminal gets a spinner, which goes away at the end. A pipe gets each new text as a line.
    """
    if _is_terminal(sys.stderr):
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots", Text(_clean(text)))
        # While it spins, rich sends standard output to its own stream, which a pipe must not lose.
        both = _is_terminal(sys.stdout)
        with Live(spinner, console=_console(sys.stderr), transient=True, redirect_stdout=both):
            yield lambda new: spinner.update(text=Text(_clean(new)))
        return

    def update(new: str) -> None:
        nonlocal text
        if new != text:
            say(text := new, err=True)

    say(text, err=True)
    yield update


def confirm(question: str) -> None:
    """Raise CommandError unless the answer is yes. It may come from a pipe, and none is a no."""
    print(_clean(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    # asyncio's own handler would hold a Ctrl-C back until a line is typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline() if sys.stdin else ""
    finally:
        signal.signal(signal.SIGINT, handler)
    if not answer.endswith("\n") or not sys.stdin.isatty():
        say(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        fix = "" if answer else "; to go on unasked, add --yes"
        raise CommandError(f"nothing was changed{fix}")


def _complain(label: Part, text: str) -> None:
    first, _, rest = hide_secrets(text).partition("\n")
    say(label, first, err=True)
    if rest:
        say_lines(rest, err=True)


def _text(part: Part) -> str:
    return part if isinstance(part, str) else part[0]


def _clean(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and printing those would fail."""
    return printable(hide_secrets(text)).encode(errors="backslashreplace").decode()


def without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {key: without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    return hide_secrets(value) if isinstance(value, str) else value


def _is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty())


def _console(stream: TextIO) -> "Console":
    from rich.console import Console  # It takes 50 ms to import, which a pipe is spared.

    return Console(file=stream, markup=False, highlight=False, emoji=False)
